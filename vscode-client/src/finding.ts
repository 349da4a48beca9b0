// Finds the server. Nothing in an untrusted workspace is run.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

/** The start of a command line that runs `hotlens`. */
export type Program = [string, ...string[]];

export const [SCRIPTS, NAME] =
  process.platform === "win32" ? ["Scripts", "hotlens.exe"] : ["bin", "hotlens"];

export async function findProgram(): Promise<Program | undefined> {
  const roots = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const { isTrusted } = vscode.workspace;
  const searched = [
    ...(process.env.PATH ?? "").split(path.delimiter),
    path.join(homedir(), ".local", "bin"),
  ];
  const onPath = (name: string) =>
    searched.filter(path.isAbsolute).map((folder) => path.join(folder, name));
  const isAllowed = (file: string) =>
    isTrusted || !roots.some((root) => file.startsWith(root + path.sep));
  const first = (files: string[]): Program | undefined => {
    const file = files.filter(isAllowed).find(existsSync);
    return file ? [file] : undefined;
  };
  const setting = configured();
  if (path.isAbsolute(setting)) return existsSync(setting) ? [setting] : undefined;
  if (setting) return first([...roots.map((root) => path.join(root, setting)), ...onPath(setting)]);
  const local = roots.map((root) => path.join(root, ".venv", SCRIPTS, NAME));
  return (isTrusted && (await inActivePython())) || first([...local, ...onPath(NAME)]);
}

/** Rejects with the program's last words. The language client would tell only of a closed pipe. */
export function checkRuns([command, ...args]: Program): Promise<void> {
  return new Promise((resolve, reject) =>
    execFile(command, [...args, "--version"], { cwd: homedir() }, (error, _, stderr) =>
      error ? reject(stderr.trim().split("\n").at(-1) || error.message) : resolve(),
    ),
  );
}

/** In an untrusted workspace VS Code gives only the user's own value. */
export function configured(): string {
  const setting = vscode.workspace.getConfiguration("hotlens").get("serverPath", "");
  return setting.replace(/^~(?=[/\\])/, homedir()).replace(/^\$\{workspaceFolder\}/, ".");
}

async function inActivePython(): Promise<Program | undefined> {
  try {
    const { environments } = await vscode.extensions.getExtension("ms-python.python")!.activate();
    const environment = await environments.resolveEnvironment(
      environments.getActiveEnvironmentPath(),
    );
    const python: string = environment.executable.uri.fsPath;
    // -P keeps Python from importing modules from the current folder.
    const error = await new Promise((done) =>
      execFile(python, ["-P", "-c", "import hotlens"], done),
    );
    return error ? undefined : [python, "-P", "-m", "hotlens"];
  } catch {
    return undefined; // There is no Python extension, or it has no environment.
  }
}
