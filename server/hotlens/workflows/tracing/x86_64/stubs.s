# The code that times calls inside the traced program.
#
# A hooked function first calls `enter`, which notes the time and swaps the function's return
# address for the landing, a jump to `leave`. Both keep every register but the flags, since a
# compiler may rely on any that it knows the function to leave alone.

        .intel_syntax noprefix

# The start of the buffer that all processes share with Hotlens.
        .struct 0
N_CALLS:        .quad 0
                .skip 56                # The contended counter has a cache line to itself.
CAPACITY:       .quad 0                 # Later calls all write to one spare record.
STOP_CALL:      .quad 0
HEADER_SIZE = 128

# A thread's block in that buffer. Hotlens points gs, which Linux programs leave free, at it.
        .struct 0
THREAD:         .quad 0                 # Its number, in order of creation.
OWN_STOP_CALL:  .quad 0
INSTRUCTION_PAGE: .quad 0               # perf_event_mmap_page, or 0 without counters.
CYCLE_PAGE:     .quad 0
N_OWN_CALLS:    .quad 0
N_NESTED:       .quad 0
RUNNING:        .quad 0                 # The slot of the running call's return address.
BLOCK_SIZE = 64

# A call's record in that buffer.
        .struct 0
START:          .quad 0
END:            .quad 0                 # 0 until it returns.
OWNER:          .quad 0
INSTRUCTIONS:   .quad 0
CYCLES:         .quad 0
RESULT:         .quad 0
RECORD_SIZE:

# An entry of the process's hash table of real return addresses. A stack slot holds one live
# call at most, so entries are never removed, and a longjmp or a coroutine cannot confuse them.
        .struct 0
SLOT:           .quad 0
RETURN:         .quad 0
RECORD:         .quad 0
ENTRY_SIZE = 32
HASH = 0x9e3779b97f4a7c15
MOST_PROBES = 1024
TABLE_SIZE = (0x10000 + MOST_PROBES) * ENTRY_SIZE

        .macro first_entry entry, slot
        movabs  \entry, HASH
        imul    \entry, \slot
        shr     \entry, 48
        shl     \entry, 5
        add     \entry, [rip + table]
        .endm

        .macro read_time
        lfence
        rdtsc
        shl     rdx, 32
        or      rax, rdx
        .endm

        .macro restore
        pop     r8
        pop     rdi
        pop     rsi
        pop     rdx
        pop     rcx
        pop     rax
        .endm

        .text
enter:  push    rax
        push    rcx
        mov     rax, [rip + landing]
        cmp     [rsp + 24], rax         # Reached by a tail call from itself.
        je      .Lnested
        mov     rcx, gs:[RUNNING]
        cmp     rcx, rsp
        jb      .Loutermost
probe:  cmp     [rcx], rax              # Otherwise that call was unwound.
        jne     .Loutermost
.Lnested:
        inc     qword ptr gs:[N_NESTED]
        pop     rcx
        pop     rax
        ret

.Loutermost:
outermost:
        push    rdx
        push    rsi
        push    rdi
        push    r8
        mov     rsi, [rip + header]
        mov     edi, 1
        lock xadd [rsi + N_CALLS], rdi
        cmp     rdi, [rsi + STOP_CALL]
        je      .Lstop
        mov     rax, gs:[N_OWN_CALLS]
        cmp     rax, gs:[OWN_STOP_CALL]
        je      .Lstop
        inc     qword ptr gs:[N_OWN_CALLS]
        cmp     rdi, [rsi + CAPACITY]
        cmova   rdi, [rsi + CAPACITY]
        imul    rdi, rdi, RECORD_SIZE
        add     rdi, [rip + records]
        mov     rax, gs:[THREAD]
        mov     [rdi + OWNER], rax

        lea     rdx, [rsp + 56]
        first_entry rsi, rdx
        mov     ecx, MOST_PROBES
1:      cmp     [rsi + SLOT], rdx
        je      2f
        xor     eax, eax
        lock cmpxchg [rsi + SLOT], rdx
        je      2f
        add     rsi, ENTRY_SIZE
        loop    1b
        jmp     .Lstart                 # The table is full: the call goes untimed.
2:      mov     rax, [rdx]
        mov     [rsi + RETURN], rax
        mov     [rsi + RECORD], rdi
        mov     rax, [rip + landing]
        mov     [rdx], rax
        mov     gs:[RUNNING], rdx
        call    count
.Lstart:
        read_time
        mov     [rdi + START], rax
        restore
        ret

.Lstop: restore
        int3
stopped:

leave:  push    rax                     # Into the slot, which gets the real address below.
        push    rax
        push    rcx
        push    rdx
        push    rsi
        push    rdi
        push    r8
        read_time
        lea     rdx, [rsp + 48]
        first_entry rsi, rdx
        sub     rsi, ENTRY_SIZE
1:      add     rsi, ENTRY_SIZE
        cmp     [rsi + SLOT], rdx
        jne     1b
        mov     rcx, [rsi + RETURN]
        mov     [rdx], rcx
        mov     qword ptr gs:[RUNNING], 0
        mov     rdi, [rsi + RECORD]
        mov     rcx, gs:[THREAD]
        cmp     [rdi + OWNER], rcx      # A forked child returns from its parent's call too.
        jne     2f
        mov     [rdi + END], rax
        mov     rax, [rsp + 40]
        mov     [rdi + RESULT], rax
        call    count
2:      restore
        lea     rsp, [rsp + 8]
        jmp     [rsp - 8]               # A `ret` would unbalance the return predictor.

# Replace each counter in the record at rdi by its present value less itself.
count:  mov     rsi, gs:[INSTRUCTION_PAGE]
        test    rsi, rsi
        jz      1f
        call    read_counter
        sub     rax, [rdi + INSTRUCTIONS]
        mov     [rdi + INSTRUCTIONS], rax
        mov     rsi, gs:[CYCLE_PAGE]
        call    read_counter
        sub     rax, [rdi + CYCLES]
        mov     [rdi + CYCLES], rax
1:      ret

# Read the counter of the page at rsi, by the protocol in linux/perf_event.h.
read_counter:
        mov     r8d, [rsi + 8]          # lock
        mov     eax, [rsi + 12]         # index; 0 unless rdpmc may be used
        test    eax, eax
        jz      1f
        lea     ecx, [rax - 1]
        rdpmc
        shl     rdx, 32
        or      rax, rdx
        mov     ecx, 64
        sub     cx, [rsi + 48]          # pmc_width
        shl     rax, cl
        sar     rax, cl
1:      add     rax, [rsi + 16]         # offset
        cmp     r8d, [rsi + 8]
        jne     read_counter
        ret

# How an unwinder gets from the landing to the real caller: the look-up of `leave`, as a DWARF
# expression. The frame takes no stack, and libgcc tells frames apart by their stack pointer and
# whether they were interrupted; so it is marked as a signal frame, and gives the address less 1.
        .balign 8, 0
unwind_rule:
        .long   3f - 1f
1:      .long   0
        .byte   1
        .asciz  "zRS"
        .byte   1, 0x78, 16             # Code and data factors; the return address's column.
        .byte   1, 0x1b                 # Addresses are relative, in 32 bits.
        .byte   0x0c, 7, 0              # def_cfa rsp+0
        .byte   0x16, 16, 2f - 1f       # val_expression rip
1:      .byte   0x77, 0x78, 0x0e        # breg7 -8, const8u
        .quad   HASH
        .byte   0x1e, 0x08, 48, 0x25    # mul, const1u 48, shr
        .byte   0x35, 0x24, 0x0e        # lit5, shl, const8u
table:  .quad   0
        .byte   0x22                    # plus
        .byte   0x08, ENTRY_SIZE, 0x1c  # const1u, minus
4:      .byte   0x23, ENTRY_SIZE        # plus_uconst
        .byte   0x12, 0x06, 0x77, 0x78  # dup, deref, breg7 -8
        .byte   0x2e, 0x28              # ne, bra
        .short  4b - 5f
5:      .byte   0x23, RETURN, 0x06      # plus_uconst, deref
        .byte   0x31, 0x1c              # lit1, minus
2:      .balign 8, 0
3:

# Filled in by Hotlens, like `table` above.
landing:        .quad 0
header:         .quad 0
records:        .quad 0
buffer_path:    .skip 64
instruction_event: .skip 64
cycle_event:    .skip 64
moved_start:
