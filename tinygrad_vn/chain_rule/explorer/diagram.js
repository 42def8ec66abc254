// The diagram: where each unit goes, which line the pointer is on, and what is lit.

const SVG = "http://www.w3.org/2000/svg";
// All in pixels.
const MIN_COLUMN = 64; // Room for a caption or a number.
const MIN_ROW = 39; // Room for a circle.
const CAPTION_WIDTH = 58;
const REACH = 16; // How near to a line a click must be.

function element(name, className = "", parent = null) {
  const made = ["svg", "g", "path"].includes(name)
    ? document.createElementNS(SVG, name)
    : document.createElement(name);
  if (className) made.setAttribute("class", className);
  parent?.append(made);
  return made;
}

function put(target, { x, y }) {
  target.style.left = `${x}px`;
  target.style.top = `${y}px`;
}

function distanceToLine(point, from, to) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const along = ((point.x - from.x) * dx + (point.y - from.y) * dy) / (dx * dx + dy * dy);
  const t = Math.min(1, Math.max(0, along));
  return Math.hypot(point.x - from.x - t * dx, point.y - from.y - t * dy);
}

class Diagram {
  /** `onChoose` gets the number of the weight that was clicked, or null. */
  constructor(root, scene, onChoose) {
    this.root = root;
    this.scene = scene;
    this.svg = element("svg", "", root);
    this.glow = element("g", "glow", this.svg);
    this.wires = scene.wires.map((wire) => {
      const line = element("path", `wire ${wire.sign || "plain"}`, this.svg);
      line.style.setProperty("--strength", wire.strength);
      if (wire.weight !== null) line.dataset.weight = scene.weights[wire.weight].name;
      return line;
    });
    this.captions = scene.columns.map(() => element("div", "caption", root));
    this.units = scene.units.map((unit) => {
      const box = element("div", `unit ${unit.kind}`, root);
      if (unit.weight !== null) box.dataset.weight = scene.weights[unit.weight].name;
      return { box, name: element("div", "name math", box), number: element("div", "", box) };
    });
    this.tip = element("div", "tip math", root);
    this.tip.hidden = true;

    root.addEventListener("click", (event) => {
      const weight = this.weightAt(event);
      onChoose(weight);
      // On a phone the text is below the screen, so the answer also shows under the finger.
      this.hover(weight, event);
    });
    root.addEventListener("pointermove", (event) => {
      if (event.pointerType === "mouse") this.hover(this.weightAt(event), event);
    });
    root.addEventListener("pointerleave", () => this.hover(null));
  }

  translate(lang) {
    this.captions.forEach((caption, c) => (caption.innerHTML = this.scene.columns[c][lang]));
    this.units.forEach(({ name }, u) => {
      name.innerHTML = this.scene.units[u].name[lang];
      name.title = name.textContent;
    });
  }

  /** Left to right if the columns fit; else top to bottom if the rows fit; else it scrolls. */
  arrange(room) {
    const columns = this.scene.columns.map(() => []);
    this.scene.units.forEach((unit, u) => columns[unit.column].push(u));
    const rows = Math.max(...columns.map((column) => column.length));
    const margin = this.captions.some((caption) => caption.textContent) ? CAPTION_WIDTH : 0;
    this.down = room < columns.length * MIN_COLUMN && room - margin >= rows * MIN_ROW;

    const along = this.down ? 84 : Math.max(MIN_COLUMN, room / columns.length);
    const across = this.down
      ? Math.min(120, (room - margin) / rows)
      : Math.max(66, Math.min(room < 420 ? 70 : 96, 390 / rows));
    const slot = this.down ? across : along;
    this.root.classList.toggle("down", this.down);
    this.root.classList.toggle("small", Math.min(along, across + 12) < 84);
    this.root.classList.toggle("crowded", slot < 58);
    this.root.style.setProperty("--slot", `${slot}px`);

    const tallest = Math.max(...this.captions.map((caption) => caption.offsetHeight));
    const start = this.down ? margin : tallest;
    const breadth = this.down ? room - margin : Math.max(rows, 2) * across;
    const at = (u, v) => (this.down ? { x: v, y: u } : { x: u, y: v });
    this.places = [];
    columns.forEach((column, c) => {
      put(this.captions[c], at((c + 0.5) * along, 0));
      column.forEach((u, row) => {
        const offset = (row - (column.length - 1) / 2) * across;
        this.places[u] = at((c + 0.5) * along, start + breadth / 2 + offset);
        put(this.units[u].box, this.places[u]);
      });
    });
    const size = at(columns.length * along, start + breadth + (this.down ? 0 : 8));
    this.root.style.width = `${Math.floor(size.x)}px`;
    this.root.style.height = `${size.y}px`;
    this.scene.wires.forEach(({ tail, head }, w) =>
      this.wires[w].setAttribute("d", this.route(tail, head)),
    );
  }

  /** A line that skips a column bends, so that it does not seem to pass through a unit there. */
  route(tail, head) {
    const [from, to] = [this.places[tail], this.places[head]];
    const skips = this.scene.units[head].column - this.scene.units[tail].column > 1;
    const bend = skips ? -84 : 0;
    const x = (from.x + to.x) / 2 + (this.down ? bend : 0);
    const y = (from.y + to.y) / 2 + (this.down ? 0 : bend);
    return `M${from.x},${from.y} Q${x},${y} ${to.x},${to.y}`;
  }

  pointOf(event) {
    const frame = this.root.getBoundingClientRect();
    return { x: event.clientX - frame.left, y: event.clientY - frame.top };
  }

  /** The nearest line wins, since thin lines that cross are hard to hit, above all by finger. */
  weightAt(event) {
    const unit = this.units.findIndex(({ name }) => name.contains(event.target));
    if (unit >= 0) return this.scene.units[unit].weight;
    const point = this.pointOf(event);
    let [nearest, least] = [null, REACH];
    for (const { tail, head, weight } of this.scene.wires) {
      const distance = distanceToLine(point, this.places[tail], this.places[head]);
      if (weight !== null && distance < least) [nearest, least] = [weight, distance];
    }
    return nearest;
  }

  hover(weight, event) {
    this.root.classList.toggle("pointing", weight !== null);
    this.scene.wires.forEach((wire, w) =>
      this.wires[w].classList.toggle("hovered", weight !== null && wire.weight === weight),
    );
    this.tip.hidden = weight === null;
    if (weight === null) return;
    this.tip.innerHTML = this.scene.weights[weight].summary;
    const { x, y } = this.pointOf(event);
    const { offsetWidth: width, offsetHeight: height } = this.tip;
    put(this.tip, {
      x: Math.max(0, Math.min(x - width / 2, this.root.offsetWidth - width)),
      y: y > height + 14 ? y - height - 14 : y + 22,
    });
  }

  /** The diagram as it stands after step number `position`. */
  showStep(position) {
    const { steps, units } = this.scene;
    const step = steps[position];
    const done = (kind, column) =>
      steps.slice(0, position + 1).some((s) => s.kind === kind && s.column === column);
    const backward = step.kind !== "forward";
    this.paint({
      unit: (unit) => ({
        lit: unit.column === step.column && ["node", "loss", "weight"].includes(unit.kind),
        faded: !backward && unit.column > step.column,
        shows: backward
          ? (unit.kind === "loss" || done("backward", unit.column)) && "gradient"
          : unit.column <= step.column && "value",
      }),
      wire: ({ tail, head, weight }) => {
        const [from, to] = [units[tail], units[head]];
        const lit =
          step.kind === "backward"
            ? from.column === step.column && from.kind !== "bias"
            : to.column === step.column;
        const known = weight === null ? done("backward", from.column) : done("weights", to.column);
        return { lit, faded: !lit && !known, unknown: !known };
      },
      glow: [],
    });
  }

  /** The finished passes, with the paths of `weight` lit: all of them, or number `only`. */
  showResult(weight, only) {
    const chosen = weight !== null;
    const all = chosen ? this.scene.weights[weight].paths : [];
    const paths = only === null ? all : [all[only]];
    const own = this.scene.wires.filter((wire) => chosen && wire.weight === weight);
    const hops = new Map(
      [
        ...paths.flatMap((path) => path.slice(1).map((head, i) => [path[i], head])),
        ...own.map(({ tail, head }) => [tail, head]),
      ].map((hop) => [String(hop), hop]),
    );
    const visited = new Set([...hops.values()].flat());
    this.paint({
      unit: (unit, u) => {
        const lit = visited.has(u) || (chosen && unit.weight === weight);
        return { lit, faded: chosen && !lit, shows: "value" };
      },
      wire: (wire) => {
        const lit = hops.has(String([wire.tail, wire.head]));
        return { lit, faded: chosen && !lit, chosen: own.includes(wire) };
      },
      glow: [...hops.values()].map(([tail, head]) => {
        const wire = this.scene.wires.find((x) => x.tail === tail && x.head === head);
        return { d: this.route(tail, head), chosen: own.includes(wire), bare: !wire };
      }),
    });
  }

  paint(look) {
    const mark = (target, state) => {
      for (const name of ["lit", "faded", "unknown", "chosen"]) {
        target.classList.toggle(name, Boolean(state[name]));
      }
    };
    this.scene.units.forEach((unit, u) => {
      const state = look.unit(unit, u);
      const { box, number } = this.units[u];
      mark(box, state);
      if (unit.kind === "weight") box.classList.add(unit.sign);
      number.textContent = state.shows ? unit[state.shows] : "";
      number.className = `number ${state.shows === "gradient" ? unit.sign : ""}`;
    });
    this.scene.wires.forEach((wire, w) => mark(this.wires[w], look.wire(wire)));
    this.hover(null);
    this.glow.replaceChildren();
    for (const { d, chosen, bare } of look.glow) {
      element("path", chosen ? "chosen" : "", this.glow).setAttribute("d", d);
      if (bare) element("path", "thread", this.glow).setAttribute("d", d);
    }
  }
}
