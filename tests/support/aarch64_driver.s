// Reads a snapshot of memory from standard input, calls the kernels that it lists, and writes it to
// standard output. Both are files. The snapshot starts with a table of calls, four words each: the
// kernel, its arguments, its number of tasks, its scratch. A null kernel ends the table.

        .set    base, 0x40000000
        .set    capacity, 0x10000000
        .globl  _start
_start:
        mov     x0, #base
        mov     x1, #capacity
        mov     x2, #7                  // Read, write and execute.
        mov     x3, #0x32               // Private, fixed and anonymous.
        mov     x4, #-1
        mov     x5, #0
        mov     x8, #222                // mmap
        svc     #0

        mov     x0, #0
        mov     x1, #base
        mov     x2, #capacity
        mov     x8, #63                 // read
        svc     #0
        mov     x19, x0

        sub     sp, sp, #48             // A TaskState, with which every payment polls.
        adr     x0, poll
        stp     xzr, x0, [sp, #24]
        mov     x20, #base
next_call:
        ldp     x21, x22, [x20], #16
        ldp     x23, x24, [x20], #16
        cbz     x21, finish
next_task:
        subs    x23, x23, #1
        b.lt    next_call
        mov     x0, x22
        mov     x1, x23
        mov     x2, x24
        mov     x3, sp
        blr     x21
        b       next_task

poll:
        str     xzr, [x0, #24]
        ret

finish:
        mov     x0, #1
        mov     x1, #base
        mov     x2, x19
        mov     x8, #64                 // write
        svc     #0

        mov     x0, #0
        mov     x8, #93                 // exit
        svc     #0
