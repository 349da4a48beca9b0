// The status bar: what is shown, with one item for each choice that a click can clear.

import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

export interface Item {
  text: string;
  tooltip: string;
  icon: string | null;
  command: { command: string; arguments: unknown[] } | null;
}

export class StatusBar {
  private readonly bars: vscode.StatusBarItem[] = [];

  show(items: Item[]): void {
    items.forEach(({ text, tooltip, icon, command }, index) => {
      const id = index ? `status${index}` : "status";
      const bar = (this.bars[index] ??= vscode.window.createStatusBarItem(
        id,
        vscode.StatusBarAlignment.Left,
        -1 - index / 100,
      ));
      const clears = command?.command === "hotlens.clear";
      bar.name = "Hotlens";
      bar.text = `${icon ? `$(${icon}) ` : ""}${text}${clears ? " $(close)" : ""}`;
      bar.tooltip = tooltip;
      bar.command = command ? { title: text, ...command } : undefined;
      bar.show();
    });
    this.bars.slice(items.length).forEach((bar) => bar.hide());
  }

  dispose(): void {
    this.bars.splice(0).forEach((bar) => bar.dispose());
  }
}

export function drawStatus(
  client: LanguageClient,
  onChange: vscode.Event<void>,
): vscode.Disposable {
  const bar = new StatusBar();
  let latest = 0;
  async function draw(): Promise<void> {
    const file = vscode.window.activeTextEditor?.document.uri;
    const uri = file?.scheme === "file" ? file.toString() : null;
    const own = ++latest;
    const { status } = await client.sendRequest<{ status: { items: Item[] } | null }>(
      "hotlens/file",
      { uri },
    );
    if (own === latest) bar.show(status?.items ?? []);
  }
  const redraw = () => void draw().catch(() => {});
  redraw();
  return vscode.Disposable.from(
    bar,
    { dispose: () => latest++ },
    onChange(redraw),
    vscode.window.onDidChangeActiveTextEditor(redraw),
  );
}
