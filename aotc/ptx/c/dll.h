// What a C library's start-up code would give a DLL. Include this in one file of each. Zig would
// take a minute to build MinGW's own.
#ifdef _WIN32

int DllMainCRTStartup(void* module, unsigned reason, void* reserved) {
  (void)module;
  (void)reason;
  (void)reserved;
  return 1;
}

// Windows grows a stack only page by page. So a function with a large frame first calls this, with
// the frame's size in rax, to touch each of its pages from the top. No register may change.
__attribute__((naked)) void ___chkstk_ms(void) {
  __asm__(
      "  push %rcx\n"
      "  xor %ecx, %ecx\n"  // the offset of a page from the stack pointer
      "1:sub $4096, %rcx\n"
      "  test %al, (%rsp, %rcx)\n"
      "  push %rcx\n"
      "  add %rax, %rcx\n"
      "  pop %rcx\n"
      "  jg 1b\n"
      "  pop %rcx\n"
      "  ret\n");
}

#endif
