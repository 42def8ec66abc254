"""Every phrase of an explanation, in English and Vietnamese."""

from . import typeset

LANGUAGES = ("en", "vi")

PHRASES = {
    # The derivation.
    "title": ("The chain rule for {weight}", "Quy tắc chuỗi cho {weight}"),
    "forward": ("Forward pass", "Lan truyền tiến"),
    "sample": ("sample {n}", "mẫu {n}"),
    "via": ("via {nodes}", "qua {nodes}"),
    "path": ("Path {n}", "Đường {n}"),
    "path_of": ("Path {n} of {count}", "Đường {n} trong {count}"),
    "only_path": ("The only path", "Đường duy nhất"),
    "factors": ("{n} factors", "{n} thừa số"),
    "sum": ("Sum over paths", "Tổng theo các đường"),
    "each_sample": (
        "Each of the m = {m} samples has one path, so Σ runs over the samples.",
        "Mỗi mẫu trong m = {m} mẫu có một đường, nên Σ lấy theo các mẫu.",
    ),
    "shared": (
        "The paths above share some factors. q is what is left of each path without them.",
        "Các đường trên có thừa số chung. q là phần còn lại của mỗi đường.",
    ),
    "other": ("1 other path", "1 đường khác"),
    "others": ("{count} other paths", "{count} đường khác"),
    "remainder": ("r is what is not listed: {others}.", "r là phần không liệt kê: {others}."),
    "update": ("Update", "Cập nhật"),
    "diagnosis": ("Diagnosis", "Chẩn đoán"),
    # The pictures.
    "legend": (
        "An arrow is a local derivative. Multiply along each path, then add the paths.",
        "Mỗi mũi tên là một đạo hàm cục bộ. Nhân dọc theo từng đường, rồi cộng các đường lại.",
    ),
    "positive": ("positive", "dương"),
    "negative": ("negative", "âm"),
    "zero": ("zero", "bằng 0"),
    "thicker": ("thicker is larger", "càng dày càng lớn"),
    "together": ("together {value}", "tổng cộng {value}"),
    "left_out": ("{count} more not drawn", "còn {count} nút không vẽ"),
    "inputs_left_out": ("{count} more inputs not drawn", "còn {count} đầu vào không vẽ"),
    "part": (
        "The {shown} nodes nearest to the result, of {count}",
        "{shown} nút gần kết quả nhất, trong {count} nút",
    ),
    "repeated": ("one node, drawn at each use", "một nút, vẽ lại ở mỗi lần dùng"),
    "input": ("input", "đầu vào"),
    "layer": ("layer {n}", "lớp {n}"),
    "layers": ("{n} more layers", "{n} lớp nữa"),
    "nodes": ("{n} nodes", "{n} nút"),
    "weights": ("A line is a weight:", "Mỗi đường nối là một trọng số:"),
    "reach": (
        "{weight} = {value}, and the paths by which it reaches the output",
        "{weight} = {value}, và các đường từ nó đến đầu ra",
    ),
    # The gradient flow.
    "flow_layer": ("Layer", "Lớp"),
    "flow_activation": ("Activation", "Hàm kích hoạt"),
    "flow_mean": ("Output mean", "Trung bình đầu ra"),
    "flow_std": ("Output std", "Độ lệch chuẩn"),
    "flow_flat": ("Flat", "Bão hòa"),
    "flow_output": ("Output gradient", "Gradient đầu ra"),
    "flow_weights": ("Weight gradient", "Gradient trọng số"),
    "flow_outputs": ("Output", "Đầu ra"),
    "flow_size": ("Size (root mean square)", "Độ lớn (căn trung bình bình phương)"),
    "flow_zero": ("Weight gradient is 0", "Gradient trọng số bằng 0"),
    # The explorer's page: its controls, then what it says about a model, then the steps.
    "page_title": ("Backpropagation explorer", "Khám phá lan truyền ngược"),
    "page_language": ("Language", "Ngôn ngữ"),
    "page_diagram": ("Diagram", "Sơ đồ"),
    "page_choose": ("Choose a weight", "Chọn một trọng số"),
    "page_start": ("Step through", "Xem từng bước"),
    "page_back": ("Back", "Lùi"),
    "page_next": ("Next", "Tiếp"),
    "page_forward": ("Forward", "Lan truyền tiến"),
    "page_backward": ("Backward", "Lan truyền ngược"),
    "page_result": ("Result", "Kết quả"),
    "page_values": ("Under a node: its value", "Dưới mỗi nút: giá trị của nó"),
    "page_gradients": ("Under a node: its gradient", "Dưới mỗi nút: gradient của nó"),
    "page_keys": ("Keys: ← → step.", "Phím: ← → đi từng bước."),
    "page_more_keys": (
        "On the diagram, ↑ ↓ choose a weight and Esc lets go of it.",
        "Trên sơ đồ, ↑ ↓ chọn trọng số, Esc bỏ chọn.",
    ),
    "weight_lines": ("Gradient of a weight:", "Gradient của trọng số:"),
    "factor_lines": ("Local derivative:", "Đạo hàm cục bộ:"),
    "invitation": ("Click a weight", "Hãy bấm vào một trọng số"),
    "how_to": (
        "Each coloured line is a weight. Click one to see the paths from it to the loss, and the "
        "chain rule along them. Or step through the two passes, one layer at a time.",
        "Mỗi đường màu là một trọng số. Bấm vào một đường để xem các đường đi từ nó đến hàm mất "
        "mát, và quy tắc chuỗi dọc theo chúng. Hoặc xem hai lượt lan truyền, từng lớp một.",
    ),
    "by_layer": ("Gradient by layer", "Gradient theo lớp"),
    "by_layer_scale": (
        "The root mean square over all weights of a layer, on a logarithmic scale. Bars that "
        "shrink towards layer 1 show a vanishing gradient.",
        "Căn trung bình bình phương trên mọi trọng số của lớp, theo thang logarit. Các thanh ngắn "
        "dần về phía lớp 1 cho thấy tiêu biến gradient.",
    ),
    "loss": ("loss", "mất mát"),
    "more": ("{n} more", "còn {n}"),
    "weight_count": ("{n} weights", "{n} trọng số"),
    "sample_count": ("{n} samples", "{n} mẫu"),
    "selection": (
        "This page offers {shown} of the {count} weights: in each layer, those of the nodes with "
        "the largest weight gradients. All numbers are those of the whole model. To add a weight, "
        "write {call}.",
        "Trang này có {shown} trong {count} trọng số: ở mỗi lớp là trọng số của các nút có "
        "gradient trọng số lớn nhất. Mọi con số đều là của toàn bộ mô hình. Để thêm một trọng số, "
        "hãy viết {call}.",
    ),
    "of_a_batch": (
        "The nodes show sample {n}; write {call} for another. The loss and the gradients of the "
        "weights are over all {m} samples, and ⟨2⟩ marks a value of sample 2.",
        "Các nút hiển thị mẫu {n}; viết {call} để xem mẫu khác. Hàm mất mát và gradient của trọng "
        "số tính trên cả {m} mẫu, và ⟨2⟩ đánh dấu giá trị của mẫu 2.",
    ),
    "closed": (
        "The inside of {names} is not drawn. Its weights are the square buttons, and a path skips "
        "the nodes that have no label.",
        "Bên trong {names} không được vẽ. Trọng số của nó là các ô vuông, và đường đi bỏ qua những "
        "nút không có nhãn.",
    ),
    "drawn_paths": (
        "The diagram draws the {shown} largest of {count} paths.",
        "Sơ đồ vẽ {shown} đường lớn nhất trong {count} đường.",
    ),
    "step_forward": ("Forward pass: {what}", "Lan truyền tiến: {what}"),
    "step_backward": ("Backward pass: {what}", "Lan truyền ngược: {what}"),
    "step_weights": ("Backward pass: weights of {what}", "Lan truyền ngược: trọng số của {what}"),
    "about_start": ("The pass starts from these numbers.", "Ta bắt đầu từ những số này."),
    "about_forward": (
        "Each value is computed from values that are already known.",
        "Mỗi giá trị được tính từ những giá trị đã biết.",
    ),
    "about_dense": (
        "Each node multiplies its inputs by their weights, and adds them up with its bias. Then "
        "comes the activation function, if there is one.",
        "Mỗi nút nhân các đầu vào với trọng số của chúng, rồi cộng lại cùng hệ số tự do. Sau đó là "
        "hàm kích hoạt, nếu có.",
    ),
    "about_loss": (
        "The loss is the one number that training tries to make small.",
        "Hàm mất mát là con số duy nhất mà việc huấn luyện cố làm cho nhỏ đi.",
    ),
    "about_backward": (
        "Take the gradient of each node that uses this one, multiply it by the local derivative, "
        "and add up.",
        "Lấy gradient của từng nút dùng nút này, nhân với đạo hàm cục bộ, rồi cộng lại.",
    ),
    "about_weights": (
        "The gradient of a weight is that of the node that it feeds, times the local derivative.",
        "Gradient của một trọng số bằng gradient của nút mà nó đi vào, nhân với đạo hàm cục bộ.",
    ),
    "about_rest": (
        "⋯ stands for the smaller terms. The last number of such a sum is their total.",
        "⋯ thay cho các số hạng nhỏ hơn. Số cuối cùng của một tổng như vậy là tổng của chúng.",
    ),
    # The diagnosis: what is the matter, then why.
    "unused": (
        "The gradient is 0 because {loss} does not use {weight}: no path leads from one to the "
        "other.",
        "Gradient bằng 0 vì {loss} không dùng {weight}: không có đường nào nối chúng.",
    ),
    "is_zero": ("The gradient is 0.", "Gradient bằng 0."),
    "all_zero": (
        "The gradient is 0: every path has a factor of 0. Take path 1.",
        "Gradient bằng 0: đường nào cũng có một thừa số bằng 0. Xét đường 1.",
    ),
    "underflow": (
        "The gradient is too small for {dtype}, which rounds it to 0.",
        "Gradient quá nhỏ đối với {dtype}, nên bị làm tròn về 0.",
    ),
    "is_tiny": ("The gradient is tiny ({value}).", "Gradient rất nhỏ ({value})."),
    "is_huge": ("The gradient is huge ({value}).", "Gradient rất lớn ({value})."),
    "is_broken": ("The gradient is {value}.", "Gradient là {value}."),
    "cancel": (
        "The paths cancel: the largest is {largest}, but all together give {value}. This also "
        "happens at a minimum of the loss.",
        "Các đường triệt tiêu nhau: đường lớn nhất là {largest}, nhưng tổng chỉ là {value}. Điều "
        "này cũng xảy ra tại cực tiểu của hàm mất mát.",
    ),
    "blame": ("The factor at fault is {factor}.", "Nguyên nhân là thừa số {factor}."),
    "input_zero": (
        "The input {name} is 0, so the weight that multiplies it has no effect here.",
        "Đầu vào {name} bằng 0, nên trọng số nhân với nó không có tác dụng ở đây.",
    ),
    "input_size": (
        "That is the input {name}. Inputs of about size 1 train best.",
        "Đó là đầu vào {name}. Đầu vào có độ lớn khoảng 1 thì huấn luyện tốt nhất.",
    ),
    "weight_size": (
        "That is the weight {name}, which scales all that passes through it.",
        "Đó là trọng số {name}; mọi thứ đi qua nó đều bị nhân với nó.",
    ),
    "node_size": (
        "That is the value of {name} in the forward pass.",
        "Đó là giá trị của {name} khi lan truyền tiến.",
    ),
    "dropped": ("Dropout switched this node off.", "Dropout đã tắt nút này."),
    "dead": (
        "The ReLU is dead here: its input is {value}, and its slope is 0 unless that is positive.",
        "ReLU đã chết ở đây: đầu vào là {value}, mà đạo hàm bằng 0 khi đầu vào không dương.",
    ),
    "dead_source": (
        "{name} is 0 because its ReLU is dead here, so the weights that leave it have no effect.",
        "{name} bằng 0 vì ReLU của nó đã chết ở đây, nên các trọng số đi ra từ nó vô tác dụng.",
    ),
    "saturated": (
        "The {op} is saturated: it is almost flat at its input of {value}.",
        "Hàm {op} bị bão hòa: nó gần như nằm ngang tại đầu vào {value}.",
    ),
    "ignored": ("{op} ignores this input here.", "{op} bỏ qua đầu vào này ở đây."),
    "fitted": (
        "The loss is already only {value}, so there is little left to learn here.",
        "Hàm mất mát chỉ còn {value}, nên ở đây không còn gì nhiều để học.",
    ),
    "many_small": (
        "No single factor is at fault: {n} of the {count} on the largest path are below 1, and "
        "their product shrinks with each one. This is a vanishing gradient.",
        "Không do riêng thừa số nào: {n} trong {count} thừa số của đường lớn nhất nhỏ hơn 1, và "
        "tích của chúng nhỏ dần. Đây là hiện tượng tiêu biến gradient.",
    ),
    "sigmoids": (
        "{n} are slopes of a sigmoid, which never exceed 0.25. Try ReLU, tanh or fewer layers.",
        "{n} thừa số là đạo hàm của sigmoid, vốn không quá 0.25. Hãy thử ReLU, tanh hoặc bớt lớp.",
    ),
    "many_large": (
        "No single factor is at fault: {n} of the {count} on the largest path are above 1, and "
        "their product grows with each one. This is an exploding gradient.",
        "Không do riêng thừa số nào: {n} trong {count} thừa số của đường lớn nhất lớn hơn 1, và "
        "tích của chúng lớn dần. Đây là hiện tượng bùng nổ gradient.",
    ),
    "many_paths": (
        "The largest path is only {largest}, but {count} paths add up.",
        "Đường lớn nhất chỉ là {largest}, nhưng có {count} đường cộng lại.",
    ),
    "broken_input": (
        "{name} was already {value} when {op} used it.",
        "{name} đã là {value} khi {op} dùng nó.",
    ),
    "an_input": ("An input", "Một đầu vào"),
    "broken_op": (
        "The first operation to give {value} is {call}.",
        "Phép toán đầu tiên cho ra {value} là {call}.",
    ),
    "broken_slope": (
        "The forward pass is finite, but the derivative of {op} at {at} is {value}.",
        "Lan truyền tiến vẫn hữu hạn, nhưng đạo hàm của {op} tại {at} là {value}.",
    ),
    "overflow": (
        "Its factors are finite, but their product is too large for {dtype}.",
        "Các thừa số đều hữu hạn, nhưng tích của chúng quá lớn đối với {dtype}.",
    ),
}


class Words:
    """The phrases of one language. Floats are filled in to `digits` digits."""

    def __init__(self, lang: str, digits: int = 4) -> None:
        if lang not in LANGUAGES:
            raise ValueError(f'lang is "en" or "vi", not {lang!r}')
        self.lang, self.digits = lang, digits

    def __call__(self, key: str, **fields: object) -> str:
        filled = {name: self._written(x) for name, x in fields.items()}
        return PHRASES[key][LANGUAGES.index(self.lang)].format(**filled)

    def _written(self, x: object) -> object:
        if isinstance(x, float):
            return typeset.number(x, self.digits)
        return typeset.count(x, self.lang) if isinstance(x, int) else x

    def others(self, count: int) -> str:
        return self("other") if count == 1 else self("others", count=count)
