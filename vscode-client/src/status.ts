// The status bar: what is shown, with one item for each choice that a click can clear.

import * as vscode from "vscode";

export interface Item {
  text: string;
  tooltip: string;
  icon: string | null;
  command: { command: string; arguments: unknown[] } | null;
}

const CLEARING = ["hotlens.clear", "hotlens.followSaves"];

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
      const clears = CLEARING.includes(command?.command ?? "");
      bar.name = "Hotlens";
      bar.text = `${icon ? `$(${icon}) ` : ""}${text}${clears ? " $(close)" : ""}`;
      bar.tooltip = tooltip;
      // Setting a command withdraws the earlier one, and with it a click that is under way.
      const action = command ? { title: "Hotlens", ...command } : undefined;
      if (JSON.stringify(action) !== JSON.stringify(bar.command)) bar.command = action;
      bar.show();
    });
    this.bars.slice(items.length).forEach((bar) => bar.hide());
  }

  dispose(): void {
    this.bars.splice(0).forEach((bar) => bar.dispose());
  }
}
