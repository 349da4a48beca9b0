// What the server may ask of the user, and the tasks that it may start.

import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import { Program } from "./finding";

interface Run {
  folder: string;
  arguments: string[];
  /** Its terminal comes up only if it fails. */
  isQuiet?: boolean;
}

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
  client.onRequest("hotlens/runTask", (run: Run) => runTask(program, run));
}

async function runTask([command, ...args]: Program, run: Run): Promise<boolean> {
  if (!vscode.workspace.isTrusted) {
    void vscode.window.showWarningMessage("Hotlens runs programs only in a trusted workspace.");
    return false;
  }
  const folder = vscode.Uri.parse(run.folder);
  // VS Code runs one task of a definition at a time, and a long recording must not hold up others.
  const task = new vscode.Task(
    { type: "hotlens", words: JSON.stringify(run.arguments) },
    vscode.workspace.getWorkspaceFolder(folder) ?? vscode.TaskScope.Workspace,
    run.arguments[0],
    "hotlens",
    new vscode.ProcessExecution(command, [...args, ...run.arguments], { cwd: folder.fsPath }),
  );
  if (run.isQuiet) task.presentationOptions = { reveal: vscode.TaskRevealKind.Silent, clear: true };
  const execution = await vscode.tasks.executeTask(task);
  return new Promise((resolve) => {
    const end = (event: vscode.TaskEndEvent, isSuccess: boolean) => {
      if (event.execution !== execution) return;
      listeners.dispose();
      resolve(isSuccess);
    };
    const listeners = vscode.Disposable.from(
      vscode.tasks.onDidEndTaskProcess((event) => end(event, event.exitCode === 0)),
      vscode.tasks.onDidEndTask((event) => end(event, false)),
    );
  });
}
