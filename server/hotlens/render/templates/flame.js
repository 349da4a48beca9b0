// A shift-click, or a click on a frame with no source, zooms to that frame; Escape zooms out.
for (const graph of document.querySelectorAll(".flame")) {
  const boxes = [...graph.children].map((box) => ({
    box,
    left: parseFloat(box.getAttribute("x")),
    width: parseFloat(box.getAttribute("width")),
  }));
  const zoom = (from, size) => {
    for (const { box, left, width } of boxes) {
      const start = Math.max(left, from);
      const end = Math.min(left + width, from + size);
      box.setAttribute("x", `${(100 * (start - from)) / size}%`);
      box.setAttribute("width", `${(100 * Math.max(end - start, 0)) / size}%`);
    }
  };
  graph.addEventListener("click", (event) => {
    const hit = boxes.find(({ box }) => box.contains(event.target));
    if (!hit) zoom(0, 100);
    else if (event.shiftKey || !hit.box.dataset.file) zoom(hit.left, hit.width);
  });
  document.addEventListener("keydown", (event) => event.key === "Escape" && zoom(0, 100));
}
