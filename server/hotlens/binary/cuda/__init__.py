"""NVIDIA's containers and machine code: fatbins, cubins, PTX and SASS."""
