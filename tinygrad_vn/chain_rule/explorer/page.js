// The controls. They choose among texts that Python wrote; no value or gradient is computed here.

const byId = (id) => document.getElementById(id);

async function readScene() {
  const bytes = Uint8Array.from(atob(byId("scene").textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function plainText(html) {
  return new DOMParser().parseFromString(html, "text/html").body.textContent;
}

const scene = await readScene();
const RESULT = scene.steps.length; // The position after the last step.
const NO_CHOICE = scene.overview ? null : 0;
const state = { lang: scene.lang, position: RESULT, weight: NO_CHOICE };
const say = (key) => scene.phrases[key][state.lang];

const diagram = new Diagram(byId("diagram"), scene, (weight) => {
  if (weight !== null || state.position === RESULT) choose(weight);
});
const marks = [...scene.steps, { kind: "result" }].map(({ kind }, position) => {
  const part = { forward: 0, backward: 1, weights: 1, result: 2 }[kind];
  const group = byId("timeline").children[part];
  const mark = element("button", "", group.lastElementChild);
  group.style.flexGrow = group.lastElementChild.children.length;
  mark.tabIndex = -1; // The arrow keys reach them, without a dozen more stops for Tab.
  mark.addEventListener("click", () => go(position));
  return mark;
});

function choose(weight) {
  state.weight = weight ?? NO_CHOICE;
  go(RESULT);
}

function go(position) {
  state.position = (position + RESULT + 1) % (RESULT + 1);
  showDiagram();
  showPanel();
}

function showDiagram(onlyPath = null) {
  if (state.position === RESULT) diagram.showResult(state.weight, onlyPath);
  else diagram.showStep(state.position);
}

function showPanel() {
  const step = scene.steps[state.position];
  const panel = byId("panel");
  const shown = step ?? scene.weights[state.weight];
  panel.innerHTML = (shown?.html ?? scene.overview)[state.lang];
  panel.scrollTop = 0;
  // Beside the diagram, which stays in view, the start of the text may have been scrolled away.
  if (byId("reading").getBoundingClientRect().top < 0) byId("reading").scrollIntoView();
  for (const section of panel.querySelectorAll("[data-path]")) {
    const alone = () => showDiagram(Number(section.dataset.path));
    for (const type of ["pointerenter", "focusin"]) section.addEventListener(type, alone);
    for (const type of ["mouseleave", "focusout"]) {
      section.addEventListener(type, () => showDiagram());
    }
  }
  byId("status").textContent = panel.querySelector("h2").textContent;
  byId("weights").value = step ? "" : (state.weight ?? "");
  byId("next").textContent = say(step ? "next" : "start");
  byId("under").textContent = say(step && step.kind !== "forward" ? "gradients" : "values");
  marks.forEach((mark, position) => {
    mark.classList.toggle("done", Boolean(step) && position < state.position);
    mark.ariaCurrent = position === state.position ? "step" : null;
  });
}

function listWeights() {
  const list = byId("weights");
  list.replaceChildren(new Option(say("choose"), ""));
  const groups = new Map();
  scene.weights.forEach(({ name, symbol, column }, weight) => {
    if (!groups.has(column)) {
      groups.set(column, element("optgroup", "", list));
      groups.get(column).label = diagram.captions[column].firstChild?.textContent ?? "";
    }
    groups.get(column).append(new Option(`${symbol}  ·  ${name}`, weight));
  });
}

function translate(lang) {
  document.documentElement.lang = state.lang = lang;
  document.title = say("title");
  for (const x of document.querySelectorAll("[data-say]")) x.textContent = say(x.dataset.say);
  for (const x of document.querySelectorAll("[data-label]")) x.ariaLabel = say(x.dataset.label);
  for (const button of byId("languages").children) button.ariaPressed = button.lang === lang;
  byId("subtitle").innerHTML = scene.subtitle[lang];
  byId("legend-title").innerHTML = scene.legend[lang];
  byId("notes").innerHTML = scene.notes.map((note) => `<p>${note[lang]}</p>`).join("");
  marks.forEach((mark, position) => {
    const step = scene.steps[position];
    mark.title = mark.ariaLabel = step ? plainText(step.title[lang]) : say("result");
  });
  diagram.translate(lang);
  listWeights();
  arrange();
  showPanel();
}

function arrange() {
  diagram.arrange(byId("viewport").clientWidth);
  showDiagram();
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target === byId("weights")) return;
  const count = scene.weights.length;
  const keys = {
    ArrowRight: () => go(state.position + 1),
    ArrowLeft: () => go(state.position - 1),
    Escape: () => choose(null),
    // Anywhere else these two scroll, as a reader expects.
    ...(event.target === byId("viewport") && {
      ArrowDown: () => choose(((state.weight ?? -1) + 1) % count),
      ArrowUp: () => choose(((state.weight ?? 0) - 1 + count) % count),
    }),
  };
  if (event.key in keys) {
    event.preventDefault();
    keys[event.key]();
  }
}

/** In a notebook, take its theme, and make the frame as high as the page. */
function fitIntoFrame(frame) {
  const root = document.documentElement;
  const [red, green, blue] = parent.getComputedStyle(frame).color.match(/[\d.]+/g) ?? [];
  root.style.colorScheme = Number(red) + Number(green) + Number(blue) > 384 ? "dark" : "light";
  root.classList.add("framed");
  const fit = () => (frame.style.height = `${Math.ceil(document.body.offsetHeight) + 1}px`);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(document.body);
}

byId("back").addEventListener("click", () => go(state.position - 1));
byId("next").addEventListener("click", () => go(state.position + 1));
byId("weights").addEventListener("change", ({ target }) =>
  choose(target.value === "" ? null : Number(target.value)),
);
for (const button of byId("languages").children) {
  button.addEventListener("click", () => translate(button.lang));
}
document.addEventListener("keydown", onKey);

byId("weights").hidden = byId("more-keys").hidden = !scene.overview;
byId("scale").hidden = !scene.scale;
[byId("scale").firstChild.textContent, byId("scale").lastChild.textContent] = scene.scale ?? [];
document.querySelector("main").hidden = false;
if (window.frameElement) fitIntoFrame(window.frameElement);
translate(scene.lang);
// Arranging changes the size that is being observed, so it waits for the next frame.
new ResizeObserver(() => requestAnimationFrame(arrange)).observe(byId("viewport"));
