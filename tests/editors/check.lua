-- Prints, as JSON, what Neovim shows once it is set up as the manual says.
local setup, file = unpack(arg)
dofile(setup)
vim.cmd("filetype on")
vim.cmd.edit(file)

local function eventually(ask)
  assert(vim.wait(60000, ask, 20), "it never happened")
end

local function hint(line)
  for _, each in ipairs(vim.lsp.inlay_hint.get({ bufnr = 0 })) do
    if each.inlay_hint.position.line == line - 1 then
      return each.inlay_hint.label
    end
  end
end

local seen = {}
eventually(function() return hint(43) and #vim.lsp.codelens.get({ bufnr = 0 }) > 0 end)
seen.hint = hint(43)
local client = vim.lsp.get_clients({ name = "hotlens" })[1]
vim.api.nvim_win_set_cursor(0, { 43, 8 })
local at = vim.lsp.util.make_position_params(0, client.offset_encoding)
seen.hover = client:request_sync("textDocument/hover", at, 60000, 0).result.contents.value

vim.api.nvim_buf_set_lines(0, 0, 0, false, { "", "" })
eventually(function() return hint(45) == seen.hint end)

vim.api.nvim_win_set_cursor(0, { 45, 8 })
vim.cmd("Hotlens showCode")
eventually(function() return vim.bo.filetype == "hotasm" and #vim.lsp.get_clients({ bufnr = 0 }) > 0 end)
seen.instruction = vim.api.nvim_get_current_line()
seen.is_read_only = vim.fn.getfperm(vim.fn.expand("%")):find("w") == nil
seen.servers = #vim.lsp.get_clients()
vim.lsp.buf.definition()
eventually(function() return vim.bo.filetype == "cpp" end)
seen.back = vim.fn.line(".")

vim.cmd("Hotlens setCost total")
eventually(function() return (hint(45) or ""):find("total") ~= nil end)
client:stop()
eventually(function() return client:is_stopped() end)
io.write(vim.json.encode(seen))
