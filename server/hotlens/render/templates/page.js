// Opens a source line: in the editor from a panel, in the annotated source from a report.
const editor = typeof acquireVsCodeApi === "function" ? acquireVsCodeApi() : undefined;

function openLine(file, line) {
  if (editor) {
    editor.postMessage({ type: "open", file, line });
    return;
  }
  const source = [...document.querySelectorAll("[data-source]")].find(
    (each) => each.dataset.source === file,
  );
  const row = source?.querySelector(`[data-recorded~="${line}"]`);
  if (row) {
    source.open = true;
    document.querySelector(".opened")?.classList.remove("opened");
    row.classList.add("opened");
    row.scrollIntoView();
  }
}

function follow(event) {
  const target = event.target.closest("[data-file]");
  if (target && !event.shiftKey) openLine(target.dataset.file, Number(target.dataset.line));
}

document.addEventListener("click", follow);
document.addEventListener("keydown", (event) => event.key === "Enter" && follow(event));
