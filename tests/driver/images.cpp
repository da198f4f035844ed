// Choosing the image of a fatbin that fits a GPU, and reading its kernels.
#include <elf.h>

#include <algorithm>
#include <optional>

#include "driver.h"

namespace {

constexpr uint32_t FATBIN_MAGIC = 0xBA55ED50;

template <class T>
T read(const Bytes& data, size_t offset) {
  require(offset + sizeof(T) <= data.size(), CUDA_ERROR_INVALID_IMAGE, "the image is cut short");
  T value;
  memcpy(&value, &data[offset], sizeof(T));
  return value;
}

struct Entry {
  size_t offset;
  bool is_ptx;
  int arch;
  char suffix;

  std::string target() const {
    return (is_ptx ? "compute_" : "sm_") + std::to_string(arch) + std::string(suffix != 0, suffix);
  }

  bool runs_on(int sm) const {
    auto is_tegra = [](int number) { return number == 87 || number == 101 || number == 110; };
    if (arch == sm) {
      return true;
    }
    if (arch > sm || suffix == 'a') {
      return false;
    }
    if (is_ptx && !suffix) {
      return true;
    }
    return arch / 10 == sm / 10 && !is_tegra(sm) && !is_tegra(arch);
  }
};

std::optional<Entry> best_entry(const Bytes& fatbin, int sm) {
  std::optional<Entry> best;
  for (size_t at = read<uint16_t>(fatbin, 6); at < fatbin.size();
       at += read<uint32_t>(fatbin, at + 4) + read<uint64_t>(fatbin, at + 8)) {
    require(read<uint32_t>(fatbin, at + 4) >= 64, CUDA_ERROR_INVALID_IMAGE, "a bad entry");
    uint64_t flags = read<uint64_t>(fatbin, at + 40);
    Entry entry{at, read<uint16_t>(fatbin, at) == 1, read<int>(fatbin, at + 28),
                char(flags & 0x100000   ? 'a'
                     : flags & 0x200000 ? 'f'
                                        : 0)};
    auto rank = [](const Entry& e) { return std::tuple(!e.is_ptx, e.arch, e.suffix == 'a'); };
    if (entry.runs_on(sm) && (!best || rank(entry) > rank(*best))) {
      best = entry;
    }
  }
  return best;
}

Bytes payload(const Bytes& fatbin, size_t at) {
  const unsigned char* start = &fatbin[at + read<uint32_t>(fatbin, at + 4)];
  uint64_t flags = read<uint64_t>(fatbin, at + 40);
  if (!(flags & 0xA000)) {
    return Bytes(start, start + read<uint64_t>(fatbin, at + 8));
  }
  Bytes data(read<uint64_t>(fatbin, at + 56));
  size_t packed = read<uint32_t>(fatbin, at + 16), size;
  if (flags & 0x8000) {
    require(driver_version() >= 12040, CUDA_ERROR_INVALID_IMAGE, "zstd needs a 12.4 driver");
    size = from_library<size_t(void*, size_t, const void*, size_t)>(
        "libzstd.so.1", "ZSTD_decompress")(data.data(), data.size(), start, packed);
  } else {
    size = from_library<int(const void*, void*, int, int)>("liblz4.so.1", "LZ4_decompress_safe")(
        start, data.data(), packed, data.size());
  }
  require(size == data.size(), CUDA_ERROR_INVALID_IMAGE, "the payload does not decompress");
  return data;
}

// The numbers of the last "`label` 1.2" in the data.
std::pair<int, int> version_after(const Bytes& data, const std::string& label) {
  std::string text(data.begin(), data.end());
  int major = 0, minor = 0;
  if (size_t at = text.rfind(label); at != text.npos) {
    sscanf(&text[at + label.size()], "%d.%d", &major, &minor);
  }
  return {major, minor};
}

int toolkit_of_ptx(const Bytes& ptx) {
  auto [major, minor] = version_after(ptx, ".version ");
  return (major + 4) * 1000 + (minor + (major == 8 && minor >= 7)) * 10;
}

Bytes jit(const Bytes& ptx, int sm, char suffix) {
  std::string text(ptx.begin(), std::find(ptx.begin(), ptx.end(), 0));
  require(driver_version() >= toolkit_of_ptx(ptx), CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
          "the PTX is too new");
  return compile_ptx(text, std::to_string(sm) + (suffix ? std::string(1, suffix) : ""));
}

class Elf {
 public:
  explicit Elf(const Bytes& data) : data_(data) {
    auto header = read<Elf64_Ehdr>(data, 0);
    require(!memcmp(header.e_ident, ELFMAG, SELFMAG), CUDA_ERROR_INVALID_IMAGE, "not a cubin");
    require(header.e_type == ET_EXEC, CUDA_ERROR_INVALID_IMAGE, "the cubin is not linked");
    for (int n = 0; n < header.e_shnum; ++n) {
      sections_.push_back(read<Elf64_Shdr>(data, header.e_shoff + n * sizeof(Elf64_Shdr)));
    }
    for (auto& section : sections_) {
      named_[text(sections_[header.e_shstrndx], section.sh_name)] = section;
    }
  }

  Code code(int sm) {
    Code code;
    Elf64_Shdr table = named_[".symtab"];
    for (size_t index = 0; index < table.sh_size / sizeof(Elf64_Sym); ++index) {
      auto symbol = read<Elf64_Sym>(data_, table.sh_offset + index * sizeof(Elf64_Sym));
      std::string name = text(sections_[table.sh_link], symbol.st_name);
      int type = symbol.st_shndx ? ELF64_ST_TYPE(symbol.st_info) : STT_NOTYPE;
      if (type == STT_FUNC && symbol.st_other & 0x10) {
        code.kernels[name] = kernel(name, index, sm);
      }
      if (type == STT_OBJECT && symbol.st_size) {
        code.variables[name] = initial_value(symbol);
      }
    }
    return code;
  }

 private:
  std::string text(const Elf64_Shdr& table, size_t at) {
    return (const char*)&data_.at(table.sh_offset + at);
  }

  // Calls `visit` with each record's attribute and the offset of its data.
  template <class Visit>
  void records(const std::string& section, Visit visit) {
    size_t at = named_[section].sh_offset, end = at + named_[section].sh_size;
    for (; at < end; at += 4 + (data_[at] == 4 ? read<uint16_t>(data_, at + 2) : 0)) {
      visit(data_[at + 1], at + 4);
    }
  }

  KernelCode kernel(const std::string& name, size_t index, int sm) {
    KernelCode kernel;
    records(".nv.info", [&](int attribute, size_t at) {
      if (attribute == 0x2f && read<uint32_t>(data_, at) == index) {
        kernel.registers = read<uint32_t>(data_, at + 4);
      }
    });
    unsigned registers_per_warp = (kernel.registers * 32 + 255) / 256 * 256;
    kernel.max_threads = std::min(1024u, 16384 / registers_per_warp * 4 * 32);
    records(".nv.info." + name, [&](int attribute, size_t at) {
      if (attribute == 0x17 || attribute == 0x45) {
        size_t ordinal = read<uint16_t>(data_, at + 4), word = read<uint32_t>(data_, at + 8);
        if (kernel.parameter_sizes.size() <= ordinal) {
          kernel.parameter_sizes.resize(ordinal + 1);
        }
        kernel.parameter_sizes[ordinal] = attribute == 0x17 ? word >> 18 : word & 0xFFFF;
      }
      if (attribute == 0x05) {
        Dim3 bounds = read<Dim3>(data_, at);
        kernel.bound_threads = bounds[0] * bounds[1] * bounds[2];
        kernel.max_threads = std::min(kernel.max_threads, kernel.bound_threads);
      }
      if (attribute == 0x10) {
        kernel.required_block = read<Dim3>(data_, at);
      }
      if (attribute == 0x3d) {
        kernel.required_cluster = read<Dim3>(data_, at);
      }
      if (attribute == 0x3f) {
        kernel.max_cluster = read<uint32_t>(data_, at);
      }
      if (attribute == 0x5b) {
        kernel.blocks_are_clusters = true;
      }
      if (attribute == 0x3e) {
        kernel.explicit_cluster = true;
      }
    });
    size_t shared = named_[".nv.shared." + name].sh_size;
    kernel.static_shared = sm >= 90 && shared >= 1024 ? shared - 1024 : shared;
    return kernel;
  }

  Bytes initial_value(const Elf64_Sym& symbol) {
    const Elf64_Shdr& section = sections_.at(symbol.st_shndx);
    if (section.sh_type == SHT_NOBITS) {
      return Bytes(symbol.st_size);
    }
    auto start = data_.begin() + section.sh_offset + symbol.st_value;
    return Bytes(start, start + symbol.st_size);
  }

  const Bytes& data_;
  std::vector<Elf64_Shdr> sections_;
  std::map<std::string, Elf64_Shdr> named_;
};

}  // namespace

// Like the real driver, it has only the image's own header to tell it the length.
Bytes copy_image(const void* image) {
  require(image && (uintptr_t)image % 8 == 0, CUDA_ERROR_INVALID_VALUE,
          "a null or misaligned image");
  auto start = (const unsigned char*)image;
  if (!memcmp(start, ELFMAG, SELFMAG)) {
    auto elf = (const Elf64_Ehdr*)image;
    return Bytes(start, start + std::max(elf->e_shoff + elf->e_shnum * elf->e_shentsize,
                                         elf->e_phoff + elf->e_phnum * elf->e_phentsize));
  }
  if (auto ptx = (const char*)image + strspn((const char*)image, " \n"); *ptx == '.') {
    return Bytes(ptx, ptx + strlen(ptx));
  }
  Bytes header(start, start + 16);
  require(read<uint32_t>(header, 0) == FATBIN_MAGIC, CUDA_ERROR_INVALID_IMAGE, "not a fatbin");
  return Bytes(start, start + read<uint16_t>(header, 6) + read<uint64_t>(header, 8));
}

std::string linked_target(const Bytes& fatbin, int sm) {
  require(read<uint32_t>(fatbin, 0) == FATBIN_MAGIC, CUDA_ERROR_INVALID_IMAGE, "not a fatbin");
  std::optional<Entry> entry = best_entry(fatbin, sm);
  if (!entry) {
    return "";
  }
  require(entry->is_ptx || read<Elf64_Ehdr>(payload(fatbin, entry->offset), 0).e_type == ET_REL,
          CUDA_ERROR_NO_BINARY_FOR_GPU, "the fatbin is not relocatable");
  return entry->target();
}

int toolkit_of(const Bytes& input, int sm) {
  const unsigned char magic[] = {0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0};
  Bytes fatbin(std::search(input.begin(), input.end(), magic, std::end(magic)), input.end());
  if (!fatbin.empty()) {  // by itself, or the first in an object file or a library
    fatbin.resize(16 + read<uint64_t>(fatbin, 8));
    std::optional<Entry> entry = best_entry(fatbin, sm);
    return entry ? toolkit_of(payload(fatbin, entry->offset), sm) : 0;
  }
  if (input.size() < sizeof(Elf64_Ehdr) || memcmp(input.data(), ELFMAG, SELFMAG)) {
    return toolkit_of_ptx(input);
  }
  if (int old = read<Elf64_Ehdr>(input, 0).e_version; input[EI_ABIVERSION] < 8) {
    return old / 10 * 1000 + old % 10 * 10;
  }
  auto [major, minor] = version_after(input, "release ");
  return major * 1000 + minor * 10;
}

Code load_code(const Bytes& fatbin, int sm) {
  if (fatbin[0] == '.') {
    return Elf(jit(fatbin, sm, 0)).code(sm);  // bare PTX, which has no target
  }
  if (!memcmp(fatbin.data(), ELFMAG, SELFMAG)) {  // a bare cubin
    int arch = fatbin[EI_ABIVERSION] < 8 ? fatbin[48] : fatbin[49];
    require(Entry{0, false, arch, 0}.runs_on(sm), CUDA_ERROR_NO_BINARY_FOR_GPU,
            "the cubin does not fit");
    Code code = Elf(fatbin).code(sm);
    code.target = "sm_" + std::to_string(arch);
    return code;
  }
  std::optional<Entry> entry = best_entry(fatbin, sm);
  require(entry.has_value(), CUDA_ERROR_NO_BINARY_FOR_GPU, "no image fits");
  Bytes data = payload(fatbin, entry->offset);
  if (entry->is_ptx) {
    data = jit(data, sm, entry->suffix);
  } else {
    require(driver_version() / 1000 >= CUDA_VERSION / 1000, CUDA_ERROR_INVALID_IMAGE,
            "the cubin is too new");
  }
  Code code = Elf(data).code(sm);
  code.target = entry->target();
  return code;
}
