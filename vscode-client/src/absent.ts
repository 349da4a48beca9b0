// What stands in for a server that is missing or does not start, and its installation.

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { configured, NAME, SCRIPTS } from "./finding";
import { StatusBar } from "./status";

const OWN_COMMANDS = ["hotlens.restart", "hotlens.install"];

/** Says so in the status bar and the side view, and answers the server's commands with help. */
export function standIn(context: vscode.ExtensionContext, failure?: unknown): vscode.Disposable {
  const missing = configured()
    ? `there is no ${configured()}`
    : "the `hotlens` program was not found";
  const cause = failure ? `its server could not start (${failure})` : missing;
  const help = () => void offerHelp(cause);
  const bar = new StatusBar();
  const command = { command: "hotlens.explain", arguments: [] };
  bar.show([{ text: "Hotlens: no server", tooltip: cause, icon: "warning", command }]);
  const declared: { command: string }[] = context.extension.packageJSON.contributes.commands;
  const setAbsent = (value: boolean) =>
    void vscode.commands.executeCommand("setContext", "hotlens.hasNoServer", value);
  setAbsent(true);
  help();
  return vscode.Disposable.from(
    bar,
    { dispose: () => setAbsent(false) },
    vscode.window.registerTreeDataProvider<vscode.TreeItem>("hotlens.overview", {
      getTreeItem: (item) => item,
      getChildren: () => [],
    }),
    ...declared
      .filter(({ command }) => !OWN_COMMANDS.includes(command))
      .map(({ command }) => vscode.commands.registerCommand(command, help)),
  );
}

/** Installs from a place that the user names, never by a name that anyone could publish under. */
export async function install(context: vscode.ExtensionContext): Promise<void> {
  if (!vscode.workspace.isTrusted)
    return void vscode.window.showWarningMessage("Hotlens installs only from a trusted workspace.");
  const expanded = (typed: string) => typed.trim().replace(/^~(?=[/\\])/, homedir());
  const typed = await vscode.window.showInputBox({
    prompt: "The path of Hotlens's wheel or checkout. It gets a Python environment of its own.",
    ignoreFocusOut: true,
    validateInput: (text) => (path.isAbsolute(expanded(text)) ? null : "Give an absolute path."),
  });
  if (!typed) return;
  const home = path.join(context.globalStorageUri.fsPath, "server");
  const run = (program: string, ...args: string[]) =>
    promisify(execFile)(program, ["-I", "-m", ...args], { cwd: homedir(), maxBuffer: 1 << 26 });
  const progress = { location: vscode.ProgressLocation.Notification, title: "Installing Hotlens" };
  try {
    await vscode.window.withProgress(progress, async () => {
      await run(process.platform === "win32" ? "python" : "python3", "venv", home);
      const pip = (what: string) =>
        run(path.join(home, SCRIPTS, "python"), "pip", "install", "-qU", what);
      // What draws the task graph is not built for every platform.
      await pip(`${expanded(typed)}[graphs]`).catch(() => pip(expanded(typed)));
    });
  } catch (error) {
    const { stderr, stdout } = error as { stderr?: string; stdout?: string };
    const cause = (stderr || stdout || String(error)).trim().slice(-600);
    return void vscode.window.showErrorMessage(`Hotlens was not installed: ${cause}`);
  }
  const program = path.join(home, SCRIPTS, NAME);
  const settings = vscode.workspace.getConfiguration("hotlens");
  const isLocal = settings.inspect("serverPath")?.workspaceValue !== undefined;
  if (configured() === program) await vscode.commands.executeCommand("hotlens.restart");
  else await settings.update("serverPath", program, !isLocal);
}

async function offerHelp(cause: string): Promise<void> {
  const commands: Record<string, [string, ...string[]]> = {
    "Install…": ["hotlens.install"],
    "Open Setting": ["workbench.action.openSettings", "hotlens.serverPath"],
    "Try Again": ["hotlens.restart"],
  };
  const choice = await vscode.window.showWarningMessage(
    `Hotlens: ${cause}.`,
    ...Object.keys(commands),
  );
  if (choice) await vscode.commands.executeCommand(...commands[choice]);
}
