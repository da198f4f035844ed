from aotc.ptx.flow import Flow
from aotc.ptx.parser import parse
from aotc.ptx.program import Program
from aotc.ptx.uniform import uniform_instructions

KERNEL = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry k(.param .u64 x) {
  .reg .b32 %block, %first, %thread, %own, %counter, %loaded, %later;
  .reg .b64 %x;
  .reg .pred %p;
  ld.param.u64 %x, [x];
  mov.u32 %block, %ctaid.x;
  shl.b32 %first, %block, 8;
  mov.u32 %thread, %tid.x;
  add.u32 %own, %first, %thread;
  ld.global.u32 %loaded, [%x];
  mov.u32 %counter, %block;
  add.u32 %later, %counter, 1;
again:
  add.u32 %counter, %counter, 1;
  setp.lt.u32 %p, %counter, %own;
  @%p bra again;
  ret;
}
"""


def test_only_what_no_thread_can_change_is_uniform():
    Program([module := parse(KERNEL)])
    kernel = module.functions["k"]
    found = uniform_instructions(kernel, Flow(kernel))
    assert {i.results[0].name.lstrip("%") for i in found} == {"x", "block", "first"}
