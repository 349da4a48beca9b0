// The side view: a tree that the server sends whole.

import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

interface Sent {
  label: string;
  description: string;
  tooltip: string | null;
  icon: string | null;
  command: { command: string; arguments: unknown[] } | null;
  /** Picks the node's inline buttons, whose commands get its `path`. */
  kind?: string;
  path?: string;
  children?: Sent[];
  isOpen?: boolean;
}

export class Node extends vscode.TreeItem {
  readonly children: Node[];
  readonly path: string[];

  constructor(sent: Sent, parent = "") {
    const { None, Expanded, Collapsed } = vscode.TreeItemCollapsibleState;
    super(sent.label, !sent.children ? None : sent.isOpen ? Expanded : Collapsed);
    this.id = sent.children && `${parent}/${sent.label} ${sent.description}`;
    this.description = sent.description;
    this.tooltip = sent.tooltip ?? undefined;
    this.iconPath = sent.icon ? new vscode.ThemeIcon(sent.icon) : undefined;
    this.command = sent.command ? { title: sent.label, ...sent.command } : undefined;
    this.contextValue = sent.kind;
    this.path = sent.path ? [sent.path] : [];
    this.children = (sent.children ?? []).map((child) => new Node(child, this.id));
  }
}

export function showOverview(
  client: LanguageClient,
  onChange: vscode.Event<void>,
): vscode.Disposable {
  const stale = new vscode.EventEmitter<void>();
  const roots = async () =>
    (await client.sendRequest<Sent[]>("hotlens/overview", {})).map((sent) => new Node(sent));
  const hasSeveralFolders = () => (vscode.workspace.workspaceFolders?.length ?? 0) > 1;
  return vscode.Disposable.from(
    stale,
    onChange(() => stale.fire()),
    vscode.window.onDidChangeActiveTextEditor(() => hasSeveralFolders() && stale.fire()),
    vscode.window.registerTreeDataProvider<Node>("hotlens.overview", {
      onDidChangeTreeData: stale.event,
      getTreeItem: (node) => node,
      getChildren: (node) => node?.children ?? roots(),
    }),
  );
}
