"""The lessons' models and exercises. Run one from the checkout: `python -m models.cs431`."""
