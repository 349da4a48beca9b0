// Opens a source line: in the editor from a panel, in the annotated source from a report.
const editor = typeof acquireVsCodeApi === "function" ? acquireVsCodeApi() : undefined;
document.body.classList.toggle("in-editor", Boolean(editor));

// An editor replaces the page whenever the numbers or the lines change.
const recall = (name) => editor?.getState()?.[name];
const remember = (name, value) => editor?.setState({ ...editor.getState(), [name]: value });

function runCommand(name, ...values) {
  editor?.postMessage({ type: "command", name, values });
}

function openLine(file, line) {
  if (editor) {
    editor.postMessage({ type: "open", file, line });
    return;
  }
  const source = [...document.querySelectorAll("[data-source]")].find(
    (each) => each.dataset.source === file,
  );
  if (source && document.getElementById(`${source.id}-${line}`)) goTo(`${source.id}-${line}`);
}

// Each jump is an entry in the browser's history, so Back and Forward retrace them.
function goTo(id) {
  if (!editor) location.hash = id;
  reveal(id)?.scrollIntoView();
}

function reveal(id) {
  document.querySelectorAll(".opened").forEach((each) => each.classList.remove("opened"));
  const target = document.getElementById(id);
  const details = target?.closest("details");
  if (!details) return target;
  details.open = true;
  const { file, line } = target.dataset;
  const alike = [...details.querySelectorAll(".instruction")].filter(
    ({ dataset }) => dataset.file === file && dataset.line === line,
  );
  for (const each of [target, ...(file ? alike : [])]) each.classList.add("opened");
  return target;
}

function follow(event) {
  const link = event.target.closest("a[href^='#']");
  const target = event.target.closest("[data-file]");
  if (event.shiftKey || event.ctrlKey || event.metaKey) return;
  if (link) {
    event.preventDefault();
    goTo(link.getAttribute("href").slice(1));
  } else if (target) openLine(target.dataset.file, Number(target.dataset.line));
}

document.addEventListener("click", follow);
document.addEventListener("keydown", (event) => event.key === "Enter" && follow(event));
document.addEventListener("click", ({ target: { dataset } }) => {
  if (dataset.clear) runCommand("clear", dataset.clear);
  if (dataset.thread) runCommand("setThread", Number(dataset.thread));
});
for (const details of document.querySelectorAll("details")) {
  const name = `open ${details.querySelector("summary").textContent}`;
  details.open = recall(name) ?? details.open;
  details.addEventListener("toggle", () => remember(name, details.open));
}
addEventListener("hashchange", () => reveal(location.hash.slice(1)));
reveal(location.hash.slice(1))?.scrollIntoView();
