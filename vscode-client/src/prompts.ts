// What the server may ask of the user, and the tasks that it may start.

import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import { Program } from "./finding";

export function answerPrompts(client: LanguageClient, program: Program): void {
  client.onRequest(
    "hotlens/pick",
    async ({ title, items }: { title: string; items: vscode.QuickPickItem[] }) => {
      const picked = await vscode.window.showQuickPick(items, {
        placeHolder: title,
        matchOnDescription: true,
      });
      return picked ? items.indexOf(picked) : null;
    },
  );
  client.onRequest("hotlens/input", async ({ prompt, value }: vscode.InputBoxOptions) => {
    return (await vscode.window.showInputBox({ prompt, value, ignoreFocusOut: true })) ?? null;
  });
  client.onRequest("hotlens/choosePath", async () => {
    // Outside macOS, one dialog cannot offer both.
    const [file, folder] = ["A recording…", "A folder of recordings or binaries…"];
    const kind = await vscode.window.showQuickPick([file, folder], { placeHolder: "Open" });
    const options = { canSelectFiles: kind === file, canSelectFolders: kind === folder };
    return (kind && (await vscode.window.showOpenDialog(options))?.[0].fsPath) ?? null;
  });
  client.onRequest<boolean, void>(
    "hotlens/runTask",
    (task: { folder: string; arguments: string[] }) => {
      return runTask(
        [...program, ...task.arguments],
        vscode.Uri.parse(task.folder),
        task.arguments[0],
      );
    },
  );
}

async function runTask(
  [command, ...args]: Program,
  folder: vscode.Uri,
  name: string,
): Promise<boolean> {
  if (!vscode.workspace.isTrusted) {
    void vscode.window.showWarningMessage("Hotlens runs programs only in a trusted workspace.");
    return false;
  }
  const scope = vscode.workspace.getWorkspaceFolder(folder) ?? vscode.TaskScope.Workspace;
  const process = new vscode.ProcessExecution(command, args, { cwd: folder.fsPath });
  const execution = await vscode.tasks.executeTask(
    new vscode.Task({ type: "hotlens" }, scope, name, "hotlens", process),
  );
  return new Promise((resolve) => {
    const listener = vscode.tasks.onDidEndTaskProcess((event) => {
      if (event.execution !== execution) return;
      listener.dispose();
      resolve(event.exitCode === 0);
    });
  });
}
