// Starts the Hotlens language server and draws what it sends.

import { homedir } from "node:os";
import * as vscode from "vscode";
import { ExecuteCommandSignature, LanguageClient } from "vscode-languageclient/node";
import { install, standIn } from "./absent";
import { drawEditors, LISTING } from "./editors";
import { checkRuns, findProgram, Program } from "./finding";
import { Node, showOverview } from "./overview";
import { Panels, showsPanel } from "./panels";
import { answerPrompts } from "./prompts";

/** These take the cursor's place when they are run without one. */
const AT_CURSOR =
  /^hotlens\.((show|choose)Code|(next|previous)HotLine|explain|timeCalls|compile|followSaves)$/;
const TYPING_MILLISECONDS = 150;

let running: vscode.Disposable | undefined;
let client: LanguageClient | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  let starting = Promise.resolve();
  const startOrStandIn = async () => {
    const program = await findProgram();
    if (!program) return void (running = standIn(context));
    await start(program).catch(async (error) => {
      await deactivate();
      running = standIn(context, error);
    });
  };
  const restart = () => (starting = starting.then(deactivate).then(startOrStandIn).catch(report));
  context.subscriptions.push(
    vscode.commands.registerCommand("hotlens.restart", restart),
    vscode.commands.registerCommand("hotlens.install", () => install(context)),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (event.affectsConfiguration("hotlens.serverPath")) void restart();
    }),
  );
  await restart();
}

export async function deactivate(): Promise<void> {
  running?.dispose();
  await client?.dispose().catch(() => {});
  running = client = undefined;
}

async function start(program: Program): Promise<void> {
  await checkRuns(program);
  const panels = new Panels((name) => client!.sendRequest("hotlens/panel", { name }));
  const changed = new vscode.EventEmitter<void>();
  client = createClient(program, panels);
  client.onNotification("hotlens/changed", () => changed.fire());
  answerPrompts(client, program);
  await client.start();
  let timer: NodeJS.Timeout | undefined;
  // Every view names today's lines, so an edit changes them all.
  const onEdit = ({ uri }: vscode.TextDocument) => {
    if (uri.scheme !== "file") return;
    clearTimeout(timer);
    timer = setTimeout(() => changed.fire(), TYPING_MILLISECONDS);
  };
  running = vscode.Disposable.from(
    changed,
    panels,
    vscode.workspace.onDidChangeTextDocument(({ document }) => onEdit(document)),
    vscode.workspace.onDidCloseTextDocument(onEdit),
    drawEditors(client, changed.event),
    showOverview(client, changed.event),
    changed.event(() => panels.redraw()),
  );
}

function createClient([command, ...args]: Program, panels: Panels): LanguageClient {
  const created: LanguageClient = new LanguageClient(
    "hotlens",
    "Hotlens",
    { command, args: [...args, "serve"], options: { cwd: homedir() } },
    {
      documentSelector: [{ scheme: "file" }],
      initializationOptions: () => vscode.workspace.getConfiguration("hotlens"),
      synchronize: { configurationSection: "hotlens" },
      markdown: { isTrusted: { enabledCommands: ["hotlens.showCode", "hotlens.chooseCode"] } },
      middleware: {
        executeCommand: (name, args, next) => execute(name, args, next, panels),
        // VS Code's own padding is so thin that `x = 4` and `3.5%` read as `x = 43.5%`.
        provideInlayHints: async (document, range, token, next) =>
          (await next(document, range, token))?.map((hint) =>
            Object.assign(hint, { label: ` ${hint.label}` }),
          ),
        window: {
          showDocument: async ({ uri, selection, takeFocus }) => {
            const range = created.protocol2CodeConverter.asRange(selection);
            await show(vscode.Uri.parse(uri), range, takeFocus === false);
            return { success: true };
          },
        },
      },
    },
  );
  created.registerFeature({
    fillClientCapabilities: (capabilities) => void (capabilities.experimental = { hotlens: true }),
    initialize() {},
    getState: () => ({ kind: "static" }),
    clear() {},
  });
  return created;
}

async function execute(
  name: string,
  args: unknown[],
  next: ExecuteCommandSignature,
  panels: Panels,
) {
  // Menus pass objects: a side view's node, or the editor's URI.
  args = args.flatMap((each) =>
    each instanceof Node ? each.path : each instanceof Object || each === undefined ? [] : [each],
  );
  const editor = vscode.window.activeTextEditor;
  if (AT_CURSOR.test(name) && !args.length && editor) {
    args = [editor.document.uri.toString(), editor.selection.active.line];
  }
  const result = await next(name, args);
  if (result?.html) panels.show(result);
  return result;
}

/** Sources and listings keep to their own sides of the window, and cover no panel. */
async function show(uri: vscode.Uri, selection?: vscode.Range, preserveFocus = false) {
  const document = await vscode.workspace.openTextDocument(uri);
  const isListing = document.languageId === LISTING;
  const alike = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors].filter(
    (each) => each?.viewColumn && (each.document.languageId === LISTING) === isListing,
  );
  const neighbour = alike.find((each) => each?.document === document) ?? alike[0];
  const groups = vscode.window.tabGroups.all;
  const taken = vscode.window.visibleTextEditors.map((each) => each.viewColumn);
  const free = groups.find((group) => !showsPanel(group) && !taken.includes(group.viewColumn));
  const viewColumn = neighbour?.viewColumn ?? free?.viewColumn ?? groups.length + 1;
  const options = { viewColumn, selection, preserveFocus };
  const editor = await vscode.window.showTextDocument(document, options);
  if (selection)
    editor.revealRange(selection, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
  if (!isListing || preserveFocus) return;
  // In a locked group, "go to definition" opens the source beside the listing and not over it.
  const group = vscode.window.tabGroups.activeTabGroup;
  if (group.viewColumn === editor.viewColumn && group.tabs.length === 1) {
    await vscode.commands.executeCommand("workbench.action.lockEditorGroup");
  }
}

function report(error: unknown): void {
  void vscode.window.showErrorMessage(`Hotlens could not start: ${error}`);
}
