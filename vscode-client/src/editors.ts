// Heat, status, and the lines that belong to the cursor's in the editor beside it.

import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import { Item, StatusBar } from "./status";

export const LISTING = "hotlens-listing";

const LEVELS = [1, 2, 3, 4, 5];

interface FileAnswer {
  heat: [line: number, level: number][];
  /** A listing's instructions that the last compilation brought. */
  added: number[];
  hasNumbers: boolean;
  status: { items: Item[] } | null;
}

export function drawEditors(
  client: LanguageClient,
  onChange: vscode.Event<void>,
): vscode.Disposable {
  const heat = LEVELS.map(heatDecoration);
  const counterpart = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("hotlens.counterpartBackground"),
    outline: "1px dotted",
    outlineColor: new vscode.ThemeColor("contrastActiveBorder"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.rangeHighlightForeground"),
    overviewRulerLane: vscode.OverviewRulerLane.Center,
  });
  const added = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("diffEditor.insertedLineBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.addedForeground"),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
  const bar = new StatusBar();
  let isDisposed = false;
  const activeEditor = () => fileEditors().find((each) => each === vscode.window.activeTextEditor);

  /** Without an editor, the status is that of the folder. */
  async function draw(editor: vscode.TextEditor | undefined): Promise<void> {
    const uri = editor ? uriOf(editor) : null;
    const answer = await client.sendRequest<FileAnswer>("hotlens/file", { uri });
    if (isDisposed) return;
    for (const level of LEVELS) {
      editor?.setDecorations(
        heat[level - 1],
        answer.heat.filter((each) => each[1] === level).map(([line]) => rangeOf(line)),
      );
    }
    editor?.setDecorations(added, answer.added.map(rangeOf));
    if (editor !== activeEditor()) return;
    bar.show(answer.status?.items ?? []);
    void vscode.commands.executeCommand("setContext", "hotlens.hasNumbers", answer.hasNumbers);
  }

  async function follow(editor: vscode.TextEditor | undefined): Promise<void> {
    if (!editor || editor !== activeEditor()) return;
    const others = fileEditors().filter((other) => other !== editor);
    const place = {
      uri: uriOf(editor),
      line: editor.selection.active.line,
      others: others.map(uriOf),
    };
    const lines = await client.sendRequest<number[][]>("hotlens/counterparts", place);
    editor.setDecorations(counterpart, []);
    others.forEach((other, index) => {
      const ranges = lines[index].map(rangeOf);
      other.setDecorations(counterpart, ranges);
      const isInView = ranges.some((range) =>
        other.visibleRanges.some((view) => view.contains(range)),
      );
      if (ranges.length && !isInView)
        other.revealRange(ranges[0], vscode.TextEditorRevealType.InCenter);
    });
  }

  const drawAll = () =>
    new Set([activeEditor(), ...fileEditors()]).forEach((editor) => draw(editor).catch(() => {}));
  drawAll();
  return vscode.Disposable.from(
    ...heat,
    counterpart,
    added,
    bar,
    { dispose: () => (isDisposed = true) },
    onChange(drawAll),
    vscode.window.onDidChangeVisibleTextEditors(drawAll),
    vscode.window.onDidChangeActiveTextEditor(() => draw(activeEditor()).catch(() => {})),
    vscode.window.onDidChangeActiveTextEditor((editor) => follow(editor).catch(() => {})),
    vscode.window.onDidChangeTextEditorSelection((event) =>
      follow(event.textEditor).catch(() => {}),
    ),
  );
}

/** A bar's length tells the level, so that colour does not have to. */
function heatDecoration(level: number): vscode.TextEditorDecorationType {
  const gutter = (colour: string) => {
    const bar = `<rect x="1" y="1" width="${3 * level - 1}" height="14" rx="1" fill="${colour}"/>`;
    const image = `<svg xmlns="http://www.w3.org/2000/svg" width="16" height="16">${bar}</svg>`;
    return { gutterIconPath: vscode.Uri.parse(`data:image/svg+xml;base64,${btoa(image)}`) };
  };
  return vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor:
      level > 1
        ? new vscode.ThemeColor(`hotlens.${level > 3 ? "hot" : "warm"}Background`)
        : undefined,
    overviewRulerColor: new vscode.ThemeColor("hotlens.heat"),
    overviewRulerLane: level > 2 ? vscode.OverviewRulerLane.Full : vscode.OverviewRulerLane.Right,
    // An image cannot refer to a theme's colours; these are the defaults of hotlens.heat.
    dark: gutter("#ff9d45"),
    light: gutter("#c2410c"),
  });
}

const fileEditors = () =>
  vscode.window.visibleTextEditors.filter((each) => each.document.uri.scheme === "file");
const uriOf = (editor: vscode.TextEditor) => editor.document.uri.toString();
const rangeOf = (line: number) => new vscode.Range(line, 0, line, 0);
