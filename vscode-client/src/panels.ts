// Pages that the server draws, such as the flame graph.

import * as vscode from "vscode";

interface Page {
  name: string;
  title: string;
  recording: string;
  html: string;
}

type Fetch = (name: string) => vscode.ProviderResult<Page>;

export class Panels {
  private readonly open = new Map<
    string,
    { panel: vscode.WebviewPanel; page: Page; fetch: Fetch }
  >();

  show(page: Page, fetch: Fetch): void {
    const panel = this.open.get(page.name)?.panel ?? this.create(page);
    this.open.set(page.name, { panel, page, fetch });
    panel.webview.html = page.html;
    panel.reveal();
  }

  async redraw(): Promise<void> {
    for (const entry of this.open.values()) {
      const page = await entry.fetch(entry.page.name);
      if (!page) entry.panel.dispose();
      else if (this.open.has(page.name) && page.html !== entry.page.html)
        entry.panel.webview.html = (entry.page = page).html;
    }
  }

  dispose(): void {
    this.open.forEach(({ panel }) => panel.dispose());
  }

  private create({ name, title }: Page): vscode.WebviewPanel {
    const options = { enableScripts: true, enableFindWidget: true, localResourceRoots: [] };
    const panel = vscode.window.createWebviewPanel(
      "hotlens",
      title,
      vscode.ViewColumn.Beside,
      options,
    );
    panel.onDidDispose(() => this.open.delete(name));
    panel.webview.onDidReceiveMessage(({ type, file, line }) => {
      const recording = this.open.get(name)?.page.recording;
      if (type === "open")
        void vscode.commands.executeCommand(
          "hotlens.showLine",
          recording,
          String(file),
          Number(line),
        );
    });
    return panel;
  }
}
