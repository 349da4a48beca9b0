// Pages that the server draws, such as the flame graph.

import * as vscode from "vscode";

interface Page {
  name: string;
  title: string;
  html: string;
}

/** All that a page may run, beside opening a line. */
const COMMANDS = ["setTimeRange", "setThread", "clear"];

export class Panels {
  private readonly open = new Map<string, { panel: vscode.WebviewPanel; html: string }>();
  private readonly stale = new Set<string>();
  private isDrawing = false;

  constructor(private readonly fetch: (name: string) => Promise<Page>) {}

  show(page: Page): void {
    const panel = this.open.get(page.name)?.panel ?? this.create(page);
    this.open.set(page.name, { panel, html: page.html });
    panel.webview.html = page.html;
    panel.reveal();
  }

  redraw(): void {
    for (const name of this.open.keys()) this.stale.add(name);
    void this.drawStale();
  }

  dispose(): void {
    this.open.forEach(({ panel }) => panel.dispose());
  }

  /** One at a time, so that no page is replaced by an older one. Hidden ones wait. */
  private async drawStale(): Promise<void> {
    const name = [...this.stale].find((each) => this.open.get(each)?.panel.visible);
    if (this.isDrawing || !name) return;
    this.isDrawing = true;
    this.stale.delete(name);
    const page = await this.fetch(name).catch(() => undefined);
    const entry = this.open.get(name);
    if (page && entry && page.html !== entry.html)
      entry.panel.webview.html = entry.html = page.html;
    this.isDrawing = false;
    await this.drawStale();
  }

  private create({ name, title }: Page): vscode.WebviewPanel {
    const options = { enableScripts: true, enableFindWidget: true, localResourceRoots: [] };
    const column = vscode.window.tabGroups.all.find(showsPanel)?.viewColumn;
    const panel = vscode.window.createWebviewPanel(
      "hotlens",
      title,
      column ?? vscode.ViewColumn.Beside,
      options,
    );
    panel.onDidDispose(() => this.open.delete(name));
    panel.onDidChangeViewState(() => this.drawStale());
    panel.webview.onDidReceiveMessage(({ type, file, line, name, values }) => {
      if (type === "open")
        void vscode.commands.executeCommand("hotlens.openLine", String(file), Number(line));
      else if (COMMANDS.includes(name))
        void vscode.commands.executeCommand(`hotlens.${name}`, ...values);
    });
    return panel;
  }
}

export function showsPanel({ activeTab }: vscode.TabGroup): boolean {
  const input = activeTab?.input;
  return input instanceof vscode.TabInputWebview && input.viewType.endsWith("hotlens");
}
