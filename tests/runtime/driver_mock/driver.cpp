// A CUDA or HIP driver that records its calls. It is as strict and as late as a real one may be:
// it refuses what the vendors forbid, with a line that begins "MISUSE", and a stream does nothing
// until it is waited for. PTX runs in the interpreter of tools/ptx, whose reports are misuses too.
// Each call reads the environment:
//
//   MOCK_GPUS        the architectures of the GPUs, with spaces between
//   MOCK_LOG         a file that gets a line for each call
//   MOCK_FAIL        "CALL CODE": that call, named as in the log, gives that error
//   MOCK_VERSION     the driver's version
//   MOCK_MISREAD     "FROM TO": the driver takes each FROM in PTX for TO
//   MOCK_WORKGROUPS  the most workgroups on a grid's x axis
//   MOCK_CPU_IMAGE   the same kernels finalised for this CPU, which stand in for all but PTX

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <mutex>
#include <sstream>

#include "base/os/files.h"
#include "module/arguments.h"
#include "module/finalized.h"
#include "ptx/launch.h"
#include "runtime/devices/cuda_hip/entry_points.h"
#include "runtime/devices/device.h"

using namespace anyshape;
using namespace anyshape::runtime::cuda_hip;
using anyshape::runtime::host_address;
using anyshape::runtime::host_pointer;

namespace {

#ifdef MOCK_CUDA
constexpr bool is_cuda = true;
#else
constexpr bool is_cuda = false;
#endif
constexpr Numbers numbers = is_cuda ? cuda_numbers : hip_numbers;

using Command = std::function<void()>;

/// A place in a stream.
struct Mark {
  Handle stream = nullptr;
  bool is_passed = false;
};

struct Object {
  std::string kind;
  int device = 0;
  std::vector<std::byte> memory;
  std::vector<module::FinalizedKernel> kernels;
  std::deque<Command> commands;
  std::shared_ptr<ptx::Module> code;  // Of a CUDA module or function.
  const ptx::Kernel* entry = nullptr;
  std::shared_ptr<Mark> mark;  // Where an event was last recorded.
  std::vector<Command> nodes;  // Of a graph or an instance, each after the one before.
  Handle graph = nullptr;      // Of an instance.
  int most_dynamic_bytes = 0;  // Of a function's shared memory.

  int static_bytes() const {
    return static_cast<int>(entry != nullptr ? entry->static_shared_bytes : kernels[0].fixed_bytes);
  }
};

std::mutex mutex;
std::map<uint64_t, Object> objects;     // Memory by its address, the others by numbers from 1.
std::map<int, Object> default_streams;  // By device.
uint64_t last_handle = 0;
ptx::Allocations allocations;
thread_local std::string misuse;  // Why the thread's last call failed, if it was for one.
thread_local std::vector<int> current(is_cuda ? 0 : 1);

std::string setting(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

std::vector<std::string> gpus() {
  std::istringstream words(setting("MOCK_GPUS"));
  std::vector<std::string> names{std::istream_iterator<std::string>(words), {}};
  std::erase_if(names, [](const std::string& name) { return name.starts_with("sm_") != is_cuda; });
  return names;
}

int most_shared_bytes(int device) {
  const std::string gpu = gpus().at(device);
  if (!is_cuda || gpu.starts_with("sm_7")) return 64 * 1024;
  if (gpu == "sm_80" || gpu == "sm_87") return 163 * 1024;
  return (gpu == "sm_90" || gpu == "sm_100" ? 227 : 99) * 1024;
}

int most_workgroups() { return std::stoi(setting("MOCK_WORKGROUPS", "2147483647")); }
void log(const std::string& line) {
  std::ofstream(setting("MOCK_LOG"), std::ios::app) << line << '\n';
}

void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(rule);
}

Result call(const std::string& line, const std::function<void()>& body) {
  const std::lock_guard lock(mutex);
  log(line);
  misuse.clear();
  std::string failing;
  Result code = 0;
  std::istringstream(setting("MOCK_FAIL")) >> failing >> code;
  if (failing == line.substr(0, line.find(' '))) return code;
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    misuse = error.what();
    log("MISUSE: " + misuse);
    return 1;
  }
}

int current_device() {
  require(!current.empty(), "a context must be current");
  return current.back();
}

Handle make(Object object) {
  object.device = current_device();
  objects[++last_handle] = std::move(object);
  return host_pointer(last_handle);
}

Object& find(const void* handle, const char* kind) {
  if (handle == default_stream && std::string_view(kind) == "stream")
    return default_streams[current_device()];
  const auto found = objects.find(host_address(handle));
  require(found != objects.end() && found->second.kind == kind, "a handle must be live");
  require(found->second.device == current_device(), "a handle must be the current device's");
  return found->second;
}

void destroy(const void* handle, const char* kind) {
  require(find(handle, kind).commands.empty(), "a stream must be waited for");
  objects.erase(host_address(handle));
}

std::byte* range(Address address, size_t bytes) {
  const auto next = objects.upper_bound(address);
  require(
      next != objects.begin() &&
          address + bytes <= std::prev(next)->first + std::prev(next)->second.memory.size() - 256,
      "a range must lie in one allocation");
  return host_pointer(address);
}

Result enqueue(const std::string& line, Handle stream, const Command& command) {
  return call(line, [&] { find(stream, "stream").commands.push_back(command); });
}

// Up to `mark`, or else to the end. After a failure the stream is empty.
void advance(Object& stream, const Mark* mark = nullptr) {
  std::deque<Command> commands = std::exchange(stream.commands, {});
  for (; !commands.empty() && (mark == nullptr || !mark->is_passed); commands.pop_front()) {
    commands.front()();
  }
  stream.commands = std::move(commands);
}

void reach(const std::shared_ptr<Mark>& mark) {
  if (mark != nullptr && !mark->is_passed) advance(find(mark->stream, "stream"), mark.get());
}

// What lies at `address`, if that is memory of the driver's.
const Object* memory_at(Address address) {
  const auto next = objects.upper_bound(address);
  if (next == objects.begin()) return nullptr;
  const auto& [start, object] = *std::prev(next);
  return address + 256 < start + object.memory.size() ? &object : nullptr;
}

std::string transfer_line(const char* name, const void* host, size_t bytes) {
  const std::lock_guard lock(mutex);
  return fmt::format("{} {}{}", name, bytes, memory_at(host_address(host)) ? "" : " pageable");
}

Address allocate(const char* kind, size_t bytes) {
  require(bytes > 0, "an allocation must have bytes");
  // A float read from what was never written is a NaN.
  Object object{kind, current_device(), std::vector(bytes + 256, std::byte{0xff})};
  const Address address = (host_address(object.memory.data()) + 255) / 256 * 256;
  objects[address] = std::move(object);
  return address;
}

Bytes misread(std::string text) {
  std::string from;
  std::string to;
  std::istringstream(setting("MOCK_MISREAD")) >> from >> to;
  for (size_t at = 0; !from.empty() && (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return Bytes::copy(text.data(), text.size());
}

Bytes whole_image(const void* image) {
  if (is_cuda) return misread(static_cast<const char*>(image));
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return Bytes::copy(image, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));
}

module::FinalizedKernel named(const std::vector<module::FinalizedKernel>& kernels,
                              const std::string& symbol) {
  const auto found = std::ranges::find(kernels, symbol, &module::FinalizedKernel::symbol);
  require(found != kernels.end(), "a kernel must be in its image");
  return *found;
}

void run_on_cpu(const std::string& symbol, const module::CpuGrid& grid, unsigned shared_bytes,
                const std::string& block) {
  const std::string path = setting("MOCK_CPU_IMAGE");
  if (path.empty()) return;
  const module::FinalizedKernel kernel =
      named(module::read_finalized_kernels(os::map_file(path, ErrorCode::internal)), symbol);
  void* entry = dlsym(dlopen(path.c_str(), RTLD_NOW), symbol.c_str());
  require(entry != nullptr, "MOCK_CPU_IMAGE must load");
  const std::string arguments =
      std::string(reinterpret_cast<const char*>(&grid), sizeof grid) + block;
  std::vector<std::byte> scratch(kernel.fixed_bytes + shared_bytes + 64);
  module::TaskState state;
  for (int64_t task = 0; task < int64_t{grid.x} * grid.y * grid.z; ++task) {
    reinterpret_cast<module::CpuKernel>(entry)(
        arguments.data(), task, &scratch[-host_address(scratch.data()) % 64], &state);
  }
}

// Checks a launch, logs it and copies its arguments.
Command command_for(const KernelNode& node) {
  const auto& [function, grid, threads, shared_bytes, parameters, extra] = node;
  const Object object = find(function, "function");
  const std::string symbol =
      object.entry != nullptr ? std::string(object.entry->name) : object.kernels.at(0).symbol;
  require(parameters == nullptr && extra != nullptr && host_address(extra[0]) == parameters_key &&
              host_address(extra[2]) == parameter_bytes_key &&
              host_address(extra[4]) == numbers.end_key,
          "the arguments must be one buffer");
  require(object.kernels.empty() || object.kernels[0].threads == threads,
          "the threads must be the kernel's");
  require(grid[0] > 0 && std::cmp_less_equal(grid[0], most_workgroups()) &&
              uint64_t{grid[0]} * threads[0] <= UINT32_MAX,
          "the grid must be within the limits");
  require(std::cmp_less_equal(shared_bytes, object.most_dynamic_bytes), "shared memory must fit");
  const std::string block(static_cast<char*>(extra[1]), *static_cast<size_t*>(extra[3]));
  std::string digits;
  for (const unsigned char byte : block) digits += fmt::format("{:02x}", byte);
  log(fmt::format("  {} grid {} {} {} shared {} arguments {}", symbol, grid[0], grid[1], grid[2],
                  shared_bytes, digits));
  return [object, symbol, node, block] {
    if (object.entry == nullptr) {
      return run_on_cpu(symbol, {node.grid[0], node.grid[1], node.grid[2]}, node.shared_bytes,
                        block);
    }
    ptx::launch(*object.code, *object.entry,
                {node.grid, node.threads, node.shared_bytes, std::as_bytes(std::span(block))},
                allocations);
  };
}

}  // namespace

extern "C" {

Result mock_initialize(unsigned flags) {
  constexpr Result no_device = 100;
  if (gpus().empty()) return no_device;
  return call("initialize", [&] { require(flags == 0, "the flags must be 0"); });
}
Result mock_get_version(int* version) {
  return call("get_version", [&] { *version = std::stoi(setting("MOCK_VERSION", "13000")); });
}
Result mock_count_devices(int* count) {
  return call("count_devices", [&] { *count = static_cast<int>(gpus().size()); });
}
Result mock_get_device(int* device, int index) {
  return call("get_device", [&] { *device = index; });
}
Result mock_get_name(char* name, int capacity, int device) {
  return call("get_name", [&] { std::snprintf(name, capacity, "Mock GPU %d", device); });
}
Result mock_get_memory(size_t* bytes, int /*device*/) {
  return call("get_memory", [&] { *bytes = size_t{8} << 30U; });
}
Result mock_get_attribute(int* value, int attribute, int device) {
  return call("get_attribute", [&] {
    std::map<int, int> values{{numbers.is_integrated_attribute, 0},
                              {numbers.most_workgroups_attribute, most_workgroups()},
                              {numbers.most_shared_bytes_attribute, most_shared_bytes(device)},
                              {numbers.compute_units_attribute, 40}};
    if (is_cuda) {
      const int generation = std::stoi(gpus().at(device).substr(3));
      values[cuda_major_attribute] = generation / 10;
      values[cuda_minor_attribute] = generation % 10;
    }
    *value = values.at(attribute);
  });
}

Result mock_allocate(Address* address, size_t bytes) {
  return call("allocate", [&] {
    *address = allocate("memory", bytes);
    allocations.add({host_pointer(*address), bytes});
  });
}
Result mock_free(Address address) {
  return call("free", [&] {
    destroy(host_pointer(address), "memory");
    allocations.remove(address);
  });
}
Result mock_allocate_pinned(void** memory, size_t bytes, unsigned /*flags*/) {
  return call("allocate_pinned", [&] { *memory = host_pointer(allocate("pinned", bytes)); });
}
Result mock_free_pinned(void* memory) {
  return call("free_pinned", [&] { destroy(memory, "pinned"); });
}
Result mock_get_pointer_attribute(void* value, int attribute, Address address) {
  const Object* object = nullptr;
  const Result result = call("get_pointer_attribute", [&] {
    require(attribute == device_of_pointer_attribute, "the attribute must be known");
    object = memory_at(address);
    if (object != nullptr) *static_cast<int*>(value) = object->device;
  });
  return result == 0 && object == nullptr ? invalid_value : result;
}
Result mock_upload(Address to, const void* from, size_t bytes, Handle stream) {
  return enqueue(transfer_line("upload", from, bytes), stream,
                 [=] { std::memcpy(range(to, bytes), from, bytes); });
}
Result mock_download(void* to, Address from, size_t bytes, Handle stream) {
  return enqueue(transfer_line("download", to, bytes), stream,
                 [=] { std::memcpy(to, range(from, bytes), bytes); });
}
Result mock_copy(Address to, Address from, size_t bytes, Handle stream) {
  return enqueue(fmt::format("copy {}", bytes), stream,
                 [=] { std::memcpy(range(to, bytes), range(from, bytes), bytes); });
}
Result mock_fill(Address to, unsigned char value, size_t bytes, Handle stream) {
  return enqueue("fill", stream, [=] { std::memset(range(to, bytes), value, bytes); });
}

Result mock_load_module(Handle* module, const void* image, unsigned option_count, int* options,
                        void** values) {
  const Result result = call("load_module", [&] {
    const Bytes bytes = whole_image(image);
    *module = make(
        {.kind = "module",
         .kernels = module::read_finalized_kernels(bytes),
         .code = is_cuda ? std::make_shared<ptx::Module>(std::string(bytes.text())) : nullptr});
  });
  if (result != 0 && option_count == 2 && options[0] == cuda_error_log_option) {
    std::snprintf(static_cast<char*>(values[0]), host_address(values[1]), "%s",
                  misuse.empty() ? "line 7 is wrong" : misuse.c_str());
  }
  return result;
}
Result mock_unload_module(Handle module) {
  return call("unload_module", [&] { destroy(module, "module"); });
}
Result mock_get_function(Handle* function, Handle module, const char* name) {
  return call(fmt::format("get_function {}", name), [&] {
    const Object& image = find(module, "module");
    Object object{.kind = "function", .code = image.code};
    if (is_cuda) object.entry = image.code->find_kernel(name);
    // PTX that another compiler made has no descriptions.
    if (object.entry == nullptr || !image.kernels.empty()) {
      object.kernels = {named(image.kernels, name)};
    }
    const int without_asking = is_cuda ? 48 * 1024 : most_shared_bytes(current_device());
    object.most_dynamic_bytes = without_asking - object.static_bytes();
    *function = make(std::move(object));
  });
}

Result mock_launch(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned threads_x, unsigned threads_y, unsigned threads_z,
                   unsigned shared_bytes, Handle stream, void** parameters, void** extra) {
  return call("launch", [&] {
    find(stream, "stream")
        .commands.push_back(command_for({function,
                                         {grid_x, grid_y, grid_z},
                                         {threads_x, threads_y, threads_z},
                                         shared_bytes,
                                         parameters,
                                         extra}));
  });
}

Result mock_create_stream(Handle* stream, unsigned /*flags*/) {
  return call("create_stream", [&] { *stream = make({"stream"}); });
}
Result mock_destroy_stream(Handle stream) {
  return call("destroy_stream", [&] { destroy(stream, "stream"); });
}
Result mock_wait(Handle stream) {
  const Result result = call(stream == default_stream ? "wait_for_default_stream" : "wait",
                             [&] { advance(find(stream, "stream")); });
  const std::lock_guard lock(mutex);
  if (result != 0 && stream != default_stream) objects[host_address(stream)].commands.clear();
  return result;
}
Result mock_poll(Handle stream) {
  bool is_busy = false;
  const Result result = call("poll", [&] { is_busy = !find(stream, "stream").commands.empty(); });
  return is_busy ? not_ready : result;
}
Result mock_wait_for_all() {
  return call("wait_for_all", [&] {
    advance(find(default_stream, "stream"));
    for (auto& [handle, object] : objects) {
      if (object.device == current_device()) advance(object);
    }
  });
}
Result mock_wait_for_event(Handle event) {
  return call("wait_for_event", [&] { reach(find(event, "event").mark); });
}
Result mock_follow_event(Handle stream, Handle event, unsigned /*flags*/) {
  return call("follow_event", [&] {
    find(stream, "stream").commands.emplace_back([mark = find(event, "event").mark] {
      reach(mark);
    });
  });
}
Result mock_create_event(Handle* event, unsigned /*flags*/) {
  return call("create_event", [&] { *event = make({"event"}); });
}
Result mock_destroy_event(Handle event) {
  return call("destroy_event", [&] { destroy(event, "event"); });
}
Result mock_record_event(Handle event, Handle stream) {
  return call("record_event", [&] {
    const auto mark = find(event, "event").mark = std::make_shared<Mark>(Mark{stream});
    find(stream, "stream").commands.emplace_back([mark] { mark->is_passed = true; });
  });
}
Result mock_get_elapsed(float* milliseconds, Handle start, Handle end) {
  return call("get_elapsed", [&] {
    for (Handle event : {start, end}) {
      const std::shared_ptr<Mark> mark = std::exchange(find(event, "event").mark, nullptr);
      require(mark != nullptr && mark->is_passed, "an event must have passed");
    }
    *milliseconds = 0.25;
  });
}

#pragma GCC visibility push(default)
/// The calling thread's device, or −1 if it has none.
int mock_current_device() { return current.empty() ? -1 : current.back(); }

#ifdef MOCK_CUDA
#define MOCK_EXPORT(member, cuda, hip, parameters) \
  __attribute__((alias("mock_" #member))) Result cuda parameters;

// NOLINTBEGIN(readability-identifier-naming)
Result cuGetErrorName(Result error, const char** name) {
  thread_local std::string text;
  text = fmt::format("MOCK_{}{}{}", error, misuse.empty() ? "" : ": ", misuse);
  *name = text.c_str();
  return 0;
}
Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return call("retain_context", [&] { *context = host_pointer(device + 1); });
}
Result cuDevicePrimaryCtxRelease_v2(int /*device*/) {
  return call("release_context", [] {});
}
Result cuFuncGetAttribute(int* value, int attribute, Handle function) {
  return call("get_static_bytes", [&] {
    require(attribute == cuda_static_shared_bytes_attribute, "the attribute must be known");
    *value = find(function, "function").static_bytes();
  });
}
Result cuFuncSetAttribute(Handle function, int attribute, int value) {
  return call(fmt::format("allow_dynamic_bytes {}", value), [&] {
    Object& object = find(function, "function");
    require(attribute == cuda_most_dynamic_shared_bytes_attribute, "the attribute must be known");
    require(object.static_bytes() + value <= most_shared_bytes(object.device),
            "shared memory must fit");
    object.most_dynamic_bytes = value;
  });
}
Result cuGraphCreate(Handle* graph, unsigned /*flags*/) {
  return call("create_graph", [&] { *graph = make({"graph"}); });
}
Result cuGraphDestroy(Handle graph) {
  return call("destroy_graph", [&] { destroy(graph, "graph"); });
}
// A node's handle is its position, counted from 1.
Result cuGraphAddKernelNode(Handle* node, Handle graph, const Handle* earlier, size_t count,
                            const KernelNode* kernel) {
  return call("add_node", [&] {
    std::vector<Command>& nodes = find(graph, "graph").nodes;
    require(nodes.empty() ? count == 0 : count == 1 && host_address(*earlier) == nodes.size(),
            "a node must follow the one before");
    nodes.push_back(command_for(*kernel));
    *node = host_pointer(nodes.size());
  });
}
Result cuGraphInstantiateWithFlags(Handle* instance, Handle graph, uint64_t /*flags*/) {
  return call("instantiate", [&] {
    *instance = make({.kind = "instance", .nodes = find(graph, "graph").nodes, .graph = graph});
  });
}
Result cuGraphExecDestroy(Handle instance) {
  return call("destroy_instance", [&] { destroy(instance, "instance"); });
}
Result cuGraphExecKernelNodeSetParams(Handle instance, Handle node, const KernelNode* kernel) {
  return call("update_node", [&] {
    Object& object = find(instance, "instance");
    find(object.graph, "graph");
    object.nodes.at(host_address(node) - 1) = command_for(*kernel);
  });
}
Result cuGraphLaunch(Handle instance, Handle stream) {
  return call("launch_graph", [&] {
    find(stream, "stream")
        .commands.emplace_back([instance, nodes = find(instance, "instance").nodes] {
          find(instance, "instance");
          for (const Command& node : nodes) node();
        });
  });
}
Result cuCtxPushCurrent_v2(Handle context) {
  current.push_back(static_cast<int>(host_address(context)) - 1);
  return 0;
}
Result cuCtxPopCurrent_v2(Handle* context) {
  *context = host_pointer(current.back() + 1);
  current.pop_back();
  return 0;
}
#else
#define MOCK_EXPORT(member, cuda, hip, parameters) \
  __attribute__((alias("mock_" #member))) Result hip parameters;

const char* hipGetErrorName(Result error) {
  thread_local std::string text;
  return (text = fmt::format("MOCK_{}", error)).c_str();
}
Result hipGetDevice(int* device) {
  *device = current.back();
  return 0;
}
Result hipSetDevice(int device) {
  current.back() = device;
  return 0;
}
Result hipGetDevicePropertiesR0600(void* properties, int device) {
  return call("get_properties", [&] {
    std::memset(properties, 'x', hip_properties_bytes);
    const std::string name = gpus().at(device);
    std::memcpy(static_cast<char*>(properties) + hip_architecture_offset, name.c_str(),
                name.size() + 1);
  });
}
#endif
ANYSHAPE_DRIVER_FUNCTIONS(MOCK_EXPORT)
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

}  // extern "C"
