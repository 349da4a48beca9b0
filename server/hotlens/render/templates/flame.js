// A flame graph's views, search, zoom and timeline. In an editor they outlive a redrawn page.
for (const figure of document.querySelectorAll(".flames")) {
  exploreFlames(figure);
  figure.querySelectorAll(".timeline").forEach(pickTimes);
}

function exploreFlames(figure) {
  const all = (selector) => [...figure.querySelectorAll(selector)];
  const search = figure.querySelector("input");
  if (!search) return;
  const graphs = Object.fromEntries(all(".flame").map((svg) => [svg.dataset.graph, boxesOf(svg)]));
  // A zoom is kept as the names that lead to its frame, since its place changes with the numbers.
  const state = {
    view: "callers",
    query: "",
    callers: [],
    inverted: [],
    ...recall("flame"),
  };
  const graph = () => (state.view === "inverted" ? "inverted" : "callers");

  function draw() {
    const canCompare = !figure.querySelector("[data-view=changes]").disabled;
    const view = state.view === "changes" && !canCompare ? "callers" : state.view;
    figure.dataset.shown = view;
    for (const each of all("[data-view]")) each.ariaPressed = each.dataset.view === view;
    for (const each of all("[data-about]")) each.hidden = each.dataset.about !== view;
    for (const each of all(".flame"))
      each.toggleAttribute("hidden", each.dataset.graph !== graph());
    const boxes = graphs[graph()];
    let focus;
    for (const name of state[graph()]) {
      const inner = boxes.find((box) => box.parent === focus && box.name === name);
      if (!inner) break;
      focus = inner;
    }
    figure.querySelector(".unzoom").hidden = !focus;
    const { left: from, width: size } = focus ?? { left: 0, width: 100 };
    const query = state.query.trim().toLowerCase();
    const matches = (box) => query !== "" && box.name.toLowerCase().includes(query);
    for (const box of boxes) {
      const start = Math.max(box.left, from);
      const end = Math.min(box.left + box.width, from + size);
      box.element.setAttribute("x", `${(100 * (start - from)) / size}%`);
      box.element.setAttribute("width", `${(100 * Math.max(end - start, 0)) / size}%`);
      box.element.classList.toggle("unmatched", query !== "" && !matches(box));
    }
    const share = Math.max(...Object.values(graphs).map((each) => matchedShare(each, matches)));
    const isBound = "thinned" in figure.dataset;
    const found = `${isBound ? "at least " : ""}${share.toFixed(share < 0.05 ? 2 : 1)}% matched`;
    const none = isBound ? "no match among the frames drawn" : "no match";
    figure.querySelector(".matched").value = query && (share ? found : none);
    remember("flame", state);
  }

  const change = (changes) => (Object.assign(state, changes), draw());
  const pathTo = (box) => (box ? [...pathTo(box.parent), box.name] : []);
  search.value = state.query;
  search.addEventListener("input", () => change({ query: search.value }));
  figure.addEventListener("click", ({ target, shiftKey }) => {
    const hit = graphs[graph()].find(({ element }) => element.contains(target));
    if (target.dataset.view) change({ view: target.dataset.view });
    else if (target.matches(".flame, .unzoom")) change({ [graph()]: [] });
    else if (hit && (shiftKey || !hit.element.dataset.file)) change({ [graph()]: pathTo(hit) });
  });
  document.addEventListener("keydown", ({ key }) => key === "Escape" && change({ [graph()]: [] }));
  draw();
}

function boxesOf(svg) {
  const boxes = [];
  for (const element of svg.children) {
    boxes.push({
      element,
      name: element.querySelector("title").textContent.replace(/\n.*$/, ""),
      parent: boxes[element.dataset.parent],
      left: parseFloat(element.getAttribute("x")),
      width: parseFloat(element.getAttribute("width")),
    });
  }
  return boxes;
}

// A stack counts once, however many of its frames match.
function matchedShare(boxes, matches) {
  const counted = new Set();
  let share = 0;
  for (const box of boxes) {
    if (!counted.has(box.parent) && !matches(box)) continue;
    share += counted.has(box.parent) ? 0 : box.width;
    counted.add(box);
  }
  return share;
}

function pickTimes(timeline) {
  const [track, range] = [".track", ".range"].map((name) => timeline.querySelector(name));
  const [seconds, start, end] = ["seconds", "start", "end"].map((key) => +timeline.dataset[key]);
  const decimals = Math.max(0, 3 - Math.floor(Math.log10(seconds)));
  const timeAt = ({ clientX }) => {
    const { left, width } = track.getBoundingClientRect();
    return Math.min(Math.max((clientX - left) / width, 0), 1) * seconds;
  };
  const mark = (from, to) => {
    range.hidden = from <= 0 && to >= seconds;
    range.style.left = `${100 * Math.min(from / seconds, 1)}%`;
    range.style.right = `${100 * Math.max(1 - to / seconds, 0)}%`;
  };
  let anchor;
  const dragged = (event) => [anchor, timeAt(event)].sort((a, b) => a - b);
  track.addEventListener("pointerdown", (event) => {
    anchor = timeAt(event);
    track.setPointerCapture(event.pointerId);
  });
  track.addEventListener("pointermove", (event) => anchor !== undefined && mark(...dragged(event)));
  track.addEventListener("pointerup", (event) => {
    if (anchor === undefined) return;
    const [from, to] = dragged(event);
    anchor = undefined;
    if (to - from < seconds / 300) return mark(start, end);
    // A range leaves its end out, so one that reaches the last sample gets none.
    const times = [+from.toFixed(decimals), to < seconds ? +to.toFixed(decimals) : null];
    const options = `--from ${times[0]}${times[1] === null ? "" : ` --to ${times[1]}`}`;
    if (editor) runCommand("setTimeRange", ...times);
    else timeline.querySelector("output").value = `To count only this, add ${options}`;
  });
  mark(start, end);
}
