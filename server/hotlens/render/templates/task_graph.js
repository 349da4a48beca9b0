// Zooms and pans a task graph by its view box. It opens at a size at which the labels can be read.
for (const frame of document.querySelectorAll(".tasks div.graph")) {
  const svg = frame.querySelector("svg");
  const { x: left, y: top, width, height } = svg.viewBox.baseVal;
  const READABLE = 1.2;
  const LARGEST = 6;
  // Pixels per unit of the drawing, and the point of the drawing at the frame's centre.
  const name = `graph of ${svg.querySelectorAll(".node").length}`;
  let [scale, x, y] = recall(name) ?? [READABLE, left + width / 2, top];
  frame.style.height = `min(70vh, ${Math.ceil(height * READABLE) + 2}px)`;

  const fitting = () => Math.min(frame.clientWidth / width, frame.clientHeight / height, READABLE);
  const within = (centre, first, size, shown) =>
    shown >= size
      ? first + size / 2
      : Math.min(Math.max(centre, first + shown / 2), first + size - shown / 2);
  const show = () => {
    if (!frame.clientWidth || !frame.clientHeight) return;
    const [across, down] = [frame.clientWidth / scale, frame.clientHeight / scale];
    x = within(x, left, width, across);
    y = within(y, top, height, down);
    svg.setAttribute("viewBox", `${x - across / 2} ${y - down / 2} ${across} ${down}`);
    frame.dataset.scale = scale;
    remember(name, [scale, x, y]);
  };
  const pan = (dx, dy) => {
    x += dx / scale;
    y += dy / scale;
    show();
  };
  // The point that lies so many pixels from the centre stays where it is.
  const zoom = (factor, dx = 0, dy = 0) => {
    const before = scale;
    scale = Math.min(Math.max(scale * factor, fitting()), LARGEST);
    pan(dx * (scale / before - 1), dy * (scale / before - 1));
  };

  let drag;
  frame.addEventListener("pointerdown", (event) => {
    drag = { x: event.clientX, y: event.clientY, hasMoved: false };
  });
  frame.addEventListener("pointermove", (event) => {
    if (!drag || !event.buttons) return;
    const [dx, dy] = [drag.x - event.clientX, drag.y - event.clientY];
    if (!drag.hasMoved && Math.hypot(dx, dy) <= 3) return;
    // Capturing any earlier would take the click away from the node under the pointer.
    frame.setPointerCapture(event.pointerId);
    drag = { x: event.clientX, y: event.clientY, hasMoved: true };
    pan(dx, dy);
  });
  frame.addEventListener("click", (event) => drag?.hasMoved && event.stopPropagation());
  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    const box = frame.getBoundingClientRect();
    const [dx, dy] = [event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2];
    zoom(1.004 ** -event.deltaY, dx, dy);
    event.preventDefault();
  });
  frame.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, Escape: 1e-9 }[event.key];
    if (step) pan((step[0] * frame.clientWidth) / 5, (step[1] * frame.clientHeight) / 5);
    if (factor) zoom(factor);
    if (step || factor) event.preventDefault();
  });
  new ResizeObserver(show).observe(frame);
}
