# The main program of an extracted benchmark. It needs no libc and no loader.
#
# It puts the captured pages at their addresses, then repeats: restore the pages that the call
# changes, load the registers, and call. Only the call is timed. So is an empty call after
# it, whose time is the clock's own cost, and is taken off. The first round only warms the caches.

        .intel_syntax noprefix

# A row of a table of memory.
        .struct 0
ADDRESS:        .quad 0
SIZE:           .quad 0                 # A multiple of 8; 0 ends the table.
CONTENTS:       .quad 0
ROW_SIZE:

# Zeroed memory that follows this code, at `scratch`.
        .struct 0
OUTCOME:        .skip 0x4000            # An XSAVE area, then rax, rdx and rsp.
OUTCOME_RAX:    .quad 0
OUTCOME_RDX:    .quad 0
OUTCOME_RSP:    .quad 0
LIMIT:          .quad 0                 # The iterations to run; 0 for ever.
DONE:           .quad 0
IS_WARM:        .quad 0
LAST_TIME:      .quad 0
CPU_STARTED:    .quad 0                 # 0 unless the call before was long.
LONG_TICKS = 1 << 20
STARTED:        .quad 0
TOTAL:          .quad 0
STATUS:         .quad 0
FIRST_TICK:     .quad 0
FIRST_NS:       .quad 0
N_TIMES = 8192
FINE = 64                               # Typical times are in these parts of a tick.
CLOSE = 64
TIMES:          .skip 8 * N_TIMES       # The ticks of the latest iterations.
IDLE_TIMES:     .skip 8 * N_TIMES       # And of their empty calls.
CPU_TIMES:      .skip 8 * N_TIMES       # And their ns on a processor; 0 if not taken.
LINE:           .skip 0x200
                .skip 0x1000
                .balign 16
STACK:
SCRATCH_SIZE:

        .macro read_time
        lfence
        rdtsc
        shl     rdx, 32
        or      rax, rdx
        .endm

        .macro timed_call target
        lfence
        rdtsc
        mov     [rip + scratch + STARTED], eax
        mov     [rip + scratch + STARTED + 4], edx
        mov     rax, [rip + registers]
        mov     rdx, [rip + registers + 8 * 2]
        lfence                          # Or the call's first steps hide in the clock's own.
        call    \target
        .endm

        .macro system number
        mov     eax, \number
        syscall
        .endm

        .macro text label, string
        .text   1
\label: .asciz  "\string"
        .text   0
        .endm

        .macro append string
        text    .Ltext\@, "\string"
        lea     rsi, [rip + .Ltext\@]
        call    append_text
        .endm

        .macro fail status, string
        text    .Ltext\@, "\string"
        lea     rsi, [rip + .Ltext\@]
        mov     qword ptr [rbp + STATUS], \status
        call    complain
        .endm

        .text
start:  lea     rbp, [rip + scratch]
        mov     rbx, rsp                # The captured stack may lie where this one does.
        lea     rsp, [rbp + STACK]
        call    read_arguments
        call    check_processor
        call    check_file
        call    place_pages
        mov     edi, 0x1002             # arch_prctl(ARCH_SET_FS): thread-local data.
        mov     rsi, [rip + fs_base]
        system  158
        call    read_clock
        mov     [rbp + FIRST_TICK], rax
        mov     [rbp + FIRST_NS], rcx

iterate:
        mov     rbx, [rip + restored]
1:      mov     rcx, [rbx + SIZE]
        jrcxz   2f
        mov     rdi, [rbx + ADDRESS]
        mov     rsi, [rbx + CONTENTS]
        rep movsb
        add     rbx, ROW_SIZE
        jmp     1b
2:      xor     eax, eax                # A long call may have to wait for its processor.
        cmp     qword ptr [rbp + LAST_TIME], LONG_TICKS
        jb      3f
        call    read_cpu_time
3:      mov     [rbp + CPU_STARTED], rax
        mov     rbx, [rip + vectors]
        mov     eax, [rip + components]
        xor     edx, edx
        xrstor64 [rbx]
        .set    .Lindex, 0
        .irp    name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        .ifnc   \name, rsp
        mov     \name, [rip + registers + 8 * .Lindex]
        .endif
        .set    .Lindex, .Lindex + 1
        .endr
        push    [rip + flags]
        popfq
        mov     rsp, [rip + registers + 8 * 4]
        lea     rsp, [rsp + 8]
        timed_call [rip+function]
returned:
        mov     [rip + scratch + OUTCOME_RAX], rax
        mov     [rip + scratch + OUTCOME_RDX], rdx
        read_time
        lea     rbp, [rip + scratch]
        mov     [rbp + OUTCOME_RSP], rsp
        lea     rsp, [rbp + STACK]
        sub     rax, [rbp + STARTED]
        mov     [rbp + LAST_TIME], rax
        bts     qword ptr [rbp + IS_WARM], 0
        jc      1f
        call    check_outcome           # Only the first and the last, to stay out of a profile.
        jmp     iterate
1:      cmp     qword ptr [rbp + LIMIT], 0
        je      iterate
        add     [rbp + TOTAL], rax
        mov     rbx, [rbp + DONE]
        and     ebx, N_TIMES - 1
        mov     [rbp + TIMES + 8 * rbx], rax
        mov     rax, [rbp + CPU_STARTED]
        test    rax, rax
        jz      2f
        call    read_cpu_time
        sub     rax, [rbp + CPU_STARTED]
2:      mov     [rbp + CPU_TIMES + 8 * rbx], rax
        call    dither
        lea     rsi, [rip + idle]
        mov     [rbp + LINE], rsi
        timed_call [rbp+LINE]
        mov     [rbp + LINE], rax
        mov     [rbp + LINE + 8], rdx
        read_time
        sub     rax, [rbp + STARTED]
        mov     [rbp + IDLE_TIMES + 8 * rbx], rax
        inc     qword ptr [rbp + DONE]
        mov     rax, [rbp + DONE]
        cmp     rax, [rbp + LIMIT]
        jne     iterate
        call    check_outcome
        call    report
        jmp     exit

idle:   ret

read_cpu_time:
        mov     edi, 3                  # clock_gettime(CLOCK_THREAD_CPUTIME_ID)
        lea     rsi, [rbp + LINE]
        system  228
        imul    rax, [rsi], 1000000000
        add     rax, [rsi + 8]
        ret

# A clock may move in steps of tens of ticks. Waiting a varying time lets a mean see between them.
dither: imul    ecx, ebx, 0x9e3779b1
        shr     ecx, 26
1:      dec     ecx
        jns     1b
        ret

# Take `--iterations N` or `--iterations=N` from the initial stack at rbx.
read_arguments:
        mov     r8, [rbx]
        dec     r8
        jle     3f
        mov     rsi, [rbx + 16]
        text    .Loption, "--iterations"
        lea     rdi, [rip + .Loption]
        mov     ecx, 12
        repe cmpsb
        jne     .Lusage
        lodsb
        cmp     al, '='
        je      1f
        test    al, al
        jnz     .Lusage
        mov     rsi, [rbx + 24]
        dec     r8
1:      cmp     r8, 1
        jne     .Lusage
        xor     edx, edx
2:      movzx   eax, byte ptr [rsi]
        sub     eax, '0'
        cmp     eax, 9
        ja      .Lusage
        imul    rdx, rdx, 10
        jo      .Lusage
        add     rdx, rax
        inc     rsi
        cmp     byte ptr [rsi], 0
        jne     2b
        mov     [rbp + LIMIT], rdx
        test    rdx, rdx
        jz      .Lusage
3:      ret
.Lusage:
        fail    2, "usage: BENCHMARK [--iterations N]\nWithout N, which is 1 or more, it repeats the call for ever.\n"
        jmp     exit

check_processor:
        mov     edi, 0x1023             # arch_prctl(ARCH_REQ_XCOMP_PERM): allow AMX.
        mov     esi, 18
        system  158
        xor     ecx, ecx
        xgetbv
        not     eax
        mov     rbx, [rip + vectors]
        test    [rbx + 512], eax
        jnz     1f
        ret
1:      fail    2, "this processor lacks vector registers that the captured call had in use\n"
        jmp     exit

# Add up all that was captured. An altered file still runs, for the sake of debuggers.
check_file:
        mov     rbx, [rip + summed]
        xor     eax, eax
1:      mov     rcx, [rbx + SIZE]
        jrcxz   3f
        mov     rsi, [rbx + CONTENTS]
2:      add     rax, [rsi + rcx - 8]
        sub     rcx, 8
        jnz     2b
        add     rbx, ROW_SIZE
        jmp     1b
3:      cmp     rax, [rip + checksum]
        je      4f
        fail    1, "FAILED: this file was altered after it was extracted\n"
4:      ret

place_pages:
        mov     rbx, [rip + placed]
1:      mov     rsi, [rbx + SIZE]
        test    rsi, rsi
        jz      2f
        mov     rdi, [rbx + ADDRESS]
        mov     edx, 3                  # mmap: readable and writable,
        mov     r10d, 0x32              # private, fixed and anonymous.
        mov     r8, -1
        xor     r9d, r9d
        system  9
        cmp     rax, rdi
        jne     3f
        mov     rcx, rsi
        mov     rsi, [rbx + CONTENTS]
        rep movsb
        add     rbx, ROW_SIZE
        jmp     1b
2:      ret
3:      fail    2, "the captured memory cannot be put at its addresses\n"
        jmp     exit

check_outcome:
        mov     eax, 7
        xor     edx, edx
        xsave64 [rbp + OUTCOME]
        mov     rbx, [rip + results]
        call    compare
        je      1f
        fail    1, "FAILED: the result registers differ from the original call's\n"
        jmp     exit
1:      mov     rbx, [rip + expected]
        call    compare
        je      2f
        fail    1, "FAILED: the written memory differs from the original call's\n"
        jmp     exit
2:      ret

# Set the zero flag if memory is as the table at rbx says.
compare:
        mov     rcx, [rbx + SIZE]
        shr     rcx, 3
        jz      1f
        mov     rdi, [rbx + ADDRESS]
        mov     rsi, [rbx + CONTENTS]
        add     rbx, ROW_SIZE
        repe cmpsq
        je      compare
1:      ret

# Return the time stamp counter in rax, and the monotonic clock in rcx. A reading that was
# interrupted would skew the conversion, so the quickest of a few counts.
read_clock:
        mov     r8, -1
        mov     r9d, 8
1:      read_time
        mov     r10, rax
        mov     edi, 1
        lea     rsi, [rbp + LINE]
        system  228
        read_time
        sub     rax, r10
        cmp     rax, r8
        jae     2f
        mov     r8, rax
        mov     r14, r10
        imul    r15, [rsi], 1000000000
        add     r15, [rsi + 8]
2:      dec     r9d
        jnz     1b
        mov     rax, r14
        mov     rcx, r15
        ret

report: push    2000000                 # Sleep 2 ms, so that a short run can relate the clocks.
        push    0
        mov     rdi, rsp
        xor     esi, esi
        system  35
        add     rsp, 16
        call    read_clock
        sub     rax, [rbp + FIRST_TICK]
        sub     rcx, [rbp + FIRST_NS]
        mov     r12, rax
        mov     r13, rcx
        mov     ecx, N_TIMES            # No call took longer than its time on a processor.
4:      mov     rax, [rbp + CPU_TIMES + 8 * rcx - 8]
        test    rax, rax
        jz      5f
        mul     r12
        div     r13
        cmp     rax, [rbp + TIMES + 8 * rcx - 8]
        jae     5f
        xchg    rax, [rbp + TIMES + 8 * rcx - 8]
        sub     rax, [rbp + TIMES + 8 * rcx - 8]
        sub     [rbp + TOTAL], rax
5:      loop    4b
        lea     rdi, [rbp + LINE]
        lea     rbx, [rbp + IDLE_TIMES]
        call    typical
        mov     r14, rax
        lea     rbx, [rbp + TIMES]
        call    typical
        mov     r15, rax
        call    append_net_time
        append  " ns per call (median; mean "
        mov     rax, [rbp + TOTAL]
        mov     ecx, FINE
        mul     rcx
        div     qword ptr [rbp + DONE]
        call    append_net_time
        append  " ns) over "
        mov     rax, [rbp + DONE]
        call    append_number
        append  " iterations, with warm caches, less "
        mov     rax, r14
        call    append_time
        append  " ns for the clock"
        mov     rax, r14                # The floor: the clock's cost, or with many times an eighth.
        cmp     qword ptr [rbp + DONE], 200
        jb      2f
        shr     rax, 3
2:      add     rax, r14
        cmp     r15, rax
        jae     3f
        append  "; too short to measure: this is below the clock's floor"
3:      append  "\n"
        cmp     qword ptr [rbp + STATUS], 0
        jne     1f
        append  "verified: the results and the written memory equal the original call's\n"
1:      mov     eax, 1
        jmp     write_line

# Return the median of the times at rbx, in ticks times FINE. It is found bit by bit, as the largest
# value that at most half are below, and refined as the mean of those within CLOSE ticks of it.
typical:
        mov     r8, [rbp + DONE]
        mov     ecx, N_TIMES
        cmp     r8, rcx
        cmova   r8, rcx
        xor     eax, eax
        mov     r9d, 47
1:      bts     rax, r9
        mov     rcx, r8
        xor     edx, edx
2:      cmp     [rbx + 8 * rcx - 8], rax
        adc     rdx, 0
        dec     rcx
        jnz     2b
        add     rdx, rdx
        cmp     rdx, r8
        jb      3f
        btr     rax, r9
3:      dec     r9
        jns     1b
        lea     r9, [rax - CLOSE]
        xor     eax, eax
        xor     ecx, ecx
4:      mov     rdx, [rbx + 8 * r8 - 8]
        sub     rdx, r9
        cmp     rdx, 2 * CLOSE
        ja      5f
        add     rax, rdx
        inc     ecx
5:      dec     r8
        jnz     4b
        imul    rax, rax, FINE
        xor     edx, edx
        div     rcx
        imul    r9, r9, FINE
        add     rax, r9
        ret

# These add to the line at rdi: the fine ticks in rax as ns, less those in r14 or whole; the number
# in rax; or the text at rsi.
append_net_time:
        sub     rax, r14
        jae     append_time
        xor     eax, eax
append_time:
        imul    rax, rax, 10
        mul     r13
        div     r12
        xor     edx, edx
        mov     ecx, 10 * FINE
        div     rcx
        cmp     rax, 100
        jae     append_number
        push    rdx
        call    append_number
        append  "."
        pop     rax
        xor     edx, edx
        mov     ecx, FINE
        div     rcx
append_number:
        xor     edx, edx
        mov     ecx, 10
        div     rcx
        push    rdx
        test    rax, rax
        jz      1f
        call    append_number
1:      pop     rax
        add     al, '0'
        stosb
        ret
append_text:
        cmp     byte ptr [rsi], 0
        je      1f
        movsb
        jmp     append_text
1:      ret

complain:
        lea     rdi, [rbp + LINE]
        call    append_text
        mov     eax, 2
write_line:
        lea     rsi, [rbp + LINE]
        mov     rdx, rdi
        sub     rdx, rsi
        mov     edi, eax
        system  1
        ret

exit:   mov     rdi, [rbp + STATUS]
        system  231
code_end:

# Filled in by Hotlens.
        .text   2
        .balign 8, 0
registers:      .skip 8 * 16
flags:          .quad 0
fs_base:        .quad 0
function:       .quad 0
vectors:        .quad 0                 # The address of an XSAVE area,
components:     .quad 0                 # and the parts of it to load.
checksum:       .quad 0
placed:         .quad 0                 # The addresses of tables of memory.
restored:       .quad 0
results:        .quad 0
expected:       .quad 0
summed:         .quad 0
SCRATCH_OFFSET = 0x1000
scratch = start + SCRATCH_OFFSET
