"""ELF, DWARF, unwinding, disassembly and cubins. Private."""
