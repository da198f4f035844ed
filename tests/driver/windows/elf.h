// The records of a cubin that the test driver reads, as the System V ABI lays them out.
#pragma once

#include <cstdint>

#define ELFMAG "\177ELF"
#define ELF64_ST_TYPE(info) ((info) & 15)

enum { SELFMAG = 4, EI_ABIVERSION = 8, ET_REL = 1, ET_EXEC = 2, SHT_NOBITS = 8 };
enum { STT_NOTYPE, STT_OBJECT, STT_FUNC };

struct Elf64_Ehdr {
  unsigned char e_ident[16];
  uint16_t e_type, e_machine;
  uint32_t e_version;
  uint64_t e_entry, e_phoff, e_shoff;
  uint32_t e_flags;
  uint16_t e_ehsize, e_phentsize, e_phnum, e_shentsize, e_shnum, e_shstrndx;
};

struct Elf64_Shdr {
  uint32_t sh_name, sh_type;
  uint64_t sh_flags, sh_addr, sh_offset, sh_size;
  uint32_t sh_link, sh_info;
  uint64_t sh_addralign, sh_entsize;
};

struct Elf64_Sym {
  uint32_t st_name;
  unsigned char st_info, st_other;
  uint16_t st_shndx;
  uint64_t st_value, st_size;
};
