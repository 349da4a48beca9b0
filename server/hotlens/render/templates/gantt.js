// A Gantt chart on a canvas. Drawing visits at most a bar or two per pixel, however many there are.
for (const figure of document.querySelectorAll(".gantt")) {
  const data = JSON.parse(figure.querySelector("script").textContent);
  const [axis, canvas] = figure.querySelectorAll("canvas");
  const pointed = figure.querySelector(".pointed");
  const MARGIN = 130;
  const whole = Math.max(data.duration, 1);
  // In an editor the zoom outlives a redrawn page, as long as that shows the same stretch of time.
  const name = `gantt ${whole}`;
  let [from, size] = recall(name) ?? [0, whole];

  const column = (Type, text) => {
    const characters = atob(text);
    const bytes = new Uint8Array(characters.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
    return new Type(bytes.buffer);
  };
  let rows = 0;
  const lanes = data.lanes.map(([label, isBackground, starts, lengths, marks]) => {
    const lane = { label, isBackground, row: isBackground ? rows : rows++, critical: [] };
    lane.starts = column(Float64Array, starts);
    lane.lengths = column(Float32Array, lengths);
    lane.marks = column(Uint32Array, marks);
    lane.marks.forEach((mark, bar) => mark & 1 && lane.critical.push(bar));
    return lane;
  });
  // Browsers refuse a canvas of more than about 16,000 device pixels.
  const ROW = Math.min(rows <= 8 ? 30 : 18, 16000 / devicePixelRatio / rows);

  const width = () => Math.max(canvas.clientWidth - MARGIN, 1);
  const xOf = (time) => MARGIN + ((time - from) / size) * width();
  const timeAt = (x) => from + ((x - MARGIN) / width()) * size;

  // The first of `count` bars that ends after a time.
  const search = (lane, time, count = lane.starts.length, barAt = (index) => index) => {
    let low = 0;
    for (let high = count; low < high; ) {
      const middle = (low + high) >> 1;
      const bar = barAt(middle);
      if (lane.starts[bar] + lane.lengths[bar] > time) high = middle;
      else low = middle + 1;
    }
    return low;
  };

  const eachVisible = (lane, count, barAt, paint) => {
    for (let index = search(lane, from, count, barAt); index < count; ) {
      const bar = barAt(index);
      if (lane.starts[bar] > from + size) break;
      const left = Math.max(xOf(lane.starts[bar]), MARGIN);
      const right = Math.min(xOf(lane.starts[bar] + lane.lengths[bar]), MARGIN + width());
      const length = Math.max(right - left, 1);
      paint(bar, left, length);
      index = Math.max(index + 1, search(lane, timeAt(left + length), count, barAt));
    }
  };

  const spell = (time, step = time / 100) => {
    const units = data.unit === "ns" ? [" ns", " µs", " ms", " s"] : [" cycles", "k", "M", "G"];
    const power = Math.min(Math.max(Math.floor(Math.log10(time || 1) / 3), 0), 3);
    const decimals = 3 * power - Math.floor(Math.log10(Math.max(step, 1)));
    return (time / 1000 ** power).toFixed(Math.max(decimals, 0)) + units[power];
  };

  const cleared = (element, height) => {
    element.width = canvas.clientWidth * devicePixelRatio;
    element.height = height * devicePixelRatio;
    element.style.height = `${height}px`;
    element.style.width = element === axis ? `${canvas.clientWidth}px` : "";
    const pen = element.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px sans-serif";
    pen.textBaseline = "middle";
    return pen;
  };

  const drawLane = (pen, lane, ink) => {
    const top = lane.row * ROW;
    const height = ROW > 4 ? ROW - 2 : ROW;
    pen.fillStyle = ink;
    if (ROW > 9) pen.fillText(lane.label.slice(-21), 0, top + height / 2, MARGIN - 6);
    eachVisible(lane, lane.starts.length, (index) => index, (bar, left, length) => {
      const [label, colour] = data.legend[lane.marks[bar] >> 1];
      pen.fillStyle = lane.isBackground ? "#8883" : colour;
      pen.fillRect(left, top, length > 4 ? length - 1 : length, height);
      if (length > 40 && ROW > 9 && !lane.isBackground) {
        pen.fillStyle = "#1b1b1b";
        pen.fillText(label.slice(0, length / 6.5), left + 3, top + height / 2 - 1, length - 6);
      }
    });
    pen.fillStyle = data.critical;
    eachVisible(lane, lane.critical.length, (index) => lane.critical[index], (_, left, length) =>
      pen.fillRect(left, top + height * 0.75, length, height * 0.25),
    );
  };

  const draw = () => {
    const ink = getComputedStyle(figure).color;
    const pen = cleared(canvas, rows * ROW);
    const ruler = cleared(axis, 18);
    const rough = Math.max((size * 110) / width(), 1);
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * [1, 2, 5, 10].find((factor) => decade * factor >= rough);
    ruler.fillStyle = ink;
    for (let tick = Math.ceil(from / step); tick * step <= from + size; tick++) {
      ruler.fillRect(xOf(tick * step), 4, 1, 14);
      ruler.fillText(spell(tick * step, step), xOf(tick * step) + 4, 9);
    }
    for (const lane of lanes) drawLane(pen, lane, ink);
    figure.dataset.range = `${from} ${from + size}`;
  };

  let frame = 0;
  const show = (start, length) => {
    size = length;
    from = Math.min(Math.max(start, 0), whole - size);
    remember(name, [from, size]);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  };
  const zoom = (factor, around) => {
    const length = Math.min(Math.max(size * factor, 20), whole);
    show(around - ((around - from) * length) / size, length);
  };

  // page.js follows a click on anything that has a file and a line.
  const point = (event) => {
    const time = timeAt(event.offsetX);
    const slack = size / width();
    const hit = lanes
      .filter((lane) => event.offsetX >= MARGIN && lane.row === Math.floor(event.offsetY / ROW))
      .map((lane) => ({ lane, bar: search(lane, time) }))
      .findLast(({ lane, bar }) => lane.starts[bar] <= time + slack);
    delete canvas.dataset.file;
    pointed.textContent = "";
    if (!hit) return;
    const { lane, bar } = hit;
    const [label, , file, line] = data.legend[lane.marks[bar] >> 1];
    const note = lane.isBackground ? ", in no task now" : lane.marks[bar] & 1 ? ", critical" : "";
    const start = spell(lane.starts[bar], slack);
    pointed.textContent = `${label}: ${spell(lane.lengths[bar])} from ${start}${note}`;
    if (file) Object.assign(canvas.dataset, { file, line });
  };

  let drag;
  canvas.addEventListener("pointerdown", (event) => {
    point(event);
    drag = { x: event.clientX, from, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag || !event.buttons) return point(event);
    drag.hasMoved ||= Math.abs(event.clientX - drag.x) > 3;
    if (drag.hasMoved) show(drag.from - ((event.clientX - drag.x) / width()) * size, size);
  });
  canvas.addEventListener("click", (event) => drag?.hasMoved && event.stopPropagation());
  canvas.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) zoom(1.004 ** event.deltaY, timeAt(event.offsetX));
    else if (Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    else show(from + (event.deltaX / width()) * size, size);
    event.preventDefault();
  });
  canvas.addEventListener("keydown", (event) => {
    const pan = { ArrowLeft: -0.2, ArrowRight: 0.2 }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2, Escape: Infinity }[event.key];
    if (pan) show(from + pan * size, size);
    if (factor) zoom(factor, from + size / 2);
  });
  // A canvas keeps the colours that it was drawn in, whatever becomes of the theme.
  const redraw = () => show(from, size);
  new ResizeObserver(redraw).observe(figure);
  new MutationObserver(redraw).observe(document.body, { attributes: true });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}
