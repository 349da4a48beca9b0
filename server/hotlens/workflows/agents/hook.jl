# As Julia exits, asks it for the code and the inlined frames of all that its jitdump announced.
module HotlensHook

Base.Experimental.@compiler_options optimize=0

number(T, data, at) = GC.@preserve data unsafe_load(Ptr{T}(pointer(data, at + 1)))

function report(out, data)
    at = Int(number(UInt32, data, 8))
    starts = UInt64[]
    while at + 16 <= length(data)
        kind, size = number(UInt32, data, at), Int(number(UInt32, data, at + 4))
        (size < 16 || at + size > length(data)) && break
        if kind == 2
            entry = at + 32
            for _ in 1:number(UInt64, data, at + 24)
                # LLVM adds the size of an ELF header.
                push!(starts, number(UInt64, data, entry) - 64)
                entry = findnext(iszero, data, entry + 17)::Int
            end
        elseif kind == 0
            address, n_bytes = number(UInt64, data, at + 32), number(UInt64, data, at + 40)
            code = unsafe_wrap(Array, Ptr{UInt8}(address), Int(n_bytes))
            write(out, "code\t$address\t$(bytes2hex(code))\n")
            for start in starts
                write(out, "row\t$start\n")
                for frame in Base.StackTraces.lookup(Ptr{Cvoid}(start))
                    write(out, "frame\t$(frame.line)\t$(frame.func)\t$(frame.file)\n")
                end
            end
            empty!(starts)
        end
        at += size
    end
end

function save(start, scratch)
    for line in eachline("/proc/self/maps")
        endswith(line, "/jit-$(getpid()).dump") && occursin("llvm-IR-jit", line) || continue
        path = line[findfirst('/', line):end]
        out = IOBuffer()
        write(out, "dump\t$path\n")
        report(out, read(path))
        write(out, "pause\t$start\n")
        write("$scratch/julia-$(getpid()).txt", take!(out))
        return
    end
end

const SCRATCH = get(ENV, "HOTLENS_SCRATCH", "")

atexit() do
    start = time_ns()
    try
        Base.invokelatest(save, start, SCRATCH)
    catch  # The jitdump still serves as it is, and `status` says what it lacks.
    end
end

end
