// Stands in front of libcuda and cuBLAS, so that racecheck looks at a sample of our launches.
//
// Racecheck picks kernels by name. So each of ours is loaded again with a capital in its name, and a launch
// that has nothing new to show goes to that twin.
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>

#include <bit>
#include <chrono>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#define REAL(library, function) reinterpret_cast<decltype(&function)>(dlsym(dlopen(library, RTLD_NOW), #function))
#define DRIVER(function) REAL("libcuda.so.1", function)
#define TRY(call) if (CUresult status = call) return status

namespace {

struct Twin {
    std::string name;
    CUfunction skipped;
    size_t argument_bytes;
};

// What has been checked of one kernel instance, with one kind of grid.
struct Coverage {
    double seconds = 0;
    std::set<std::pair<size_t, char>> magnitudes;

    bool lacks(const std::string& shape) const {
        for (size_t word = 0; word < shape.size(); ++word)
            if (!magnitudes.contains({word, shape[word]})) return true;
        return false;
    }

    void add(const std::string& shape, double spent) {
        seconds += spent;
        for (size_t word = 0; word < shape.size(); ++word) magnitudes.emplace(word, shape[word]);
    }
};

// Each launch has a line: the instance, its kind of grid, its blocks, its shape, and the seconds of its check or 0.
// Later processes carry on from what it holds.
const char* const LOG = getenv("RACECHECK_LOG");
const double ALLOWANCE = atof(getenv("RACECHECK_SECONDS"));
// One check of a larger grid would take minutes.
constexpr unsigned MOST_BLOCKS = 300, MOST_PANEL_BLOCKS = 33;

std::mutex lock;
std::map<CUmodule, std::string> images;
std::map<CUfunction, Twin> twins;
std::map<std::string, Coverage> covered = [] {
    std::map<std::string, Coverage> covered;
    std::ifstream log(LOG);
    std::string name, grid, blocks, shape;
    for (double seconds; log >> name >> grid >> blocks >> shape >> seconds;)
        if (seconds > 0) covered[name + ' ' + grid].add(shape, seconds);
    return covered;
}();

// A letter for each word of the arguments: flags by value, sizes by power of four, and the rest all alike.
std::string shape_of(const std::vector<uint64_t>& words) {
    std::string shape;
    for (uint64_t word : words) shape += word < 4 ? '0' + word : word >> 32 ? '*' : 'a' + (std::bit_width(word) - 3) / 2;
    return shape;
}

// Racecheck faults on `st.async` in a kernel that it skips. So the parts of a cluster use mail instead.
CUresult launch_without_cluster(CUlaunchConfig config, CUfunction function, std::vector<uint64_t> words) {
    constexpr size_t EXCHANGE = 11, MAIL_BYTES = 4 << 20;  // See `Panel` in panel.cuh.
    static std::map<CUstream, CUdeviceptr> mail;
    if (!mail[config.hStream]) TRY(cuMemAlloc(&mail[config.hStream], MAIL_BYTES));
    TRY(cuMemsetD8Async(words[EXCHANGE] = mail[config.hStream], 0xFF, MAIL_BYTES, config.hStream));
    CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
    config.attrs = &cooperative;
    void* arguments = words.data();
    return DRIVER(cuLaunchKernelEx)(&config, function, &arguments, nullptr);
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    TRY(DRIVER(cuModuleLoadData)(module, image));
    const auto& elf = *static_cast<const Elf64_Ehdr*>(image);
    const size_t bytes = std::max(elf.e_shoff + elf.e_shnum * elf.e_shentsize, elf.e_phoff + elf.e_phnum * elf.e_phentsize);
    std::lock_guard guard(lock);
    images[*module].assign(static_cast<const char*>(image), bytes);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    TRY(DRIVER(cuModuleGetFunction)(function, module, name));
    std::lock_guard guard(lock);
    if (!std::string_view(name).starts_with("_Z")) return CUDA_SUCCESS;
    std::string image = images[module], renamed = name;
    char& initial = renamed[renamed.find_first_not_of("_Z0123456789")];
    initial = toupper(initial);
    for (size_t at = 0; (at = image.find(name, at)) != image.npos;) image.replace(at, renamed.size(), renamed);

    Twin& twin = twins[*function] = {name};
    size_t offset;
    TRY(DRIVER(cuModuleLoadData)(&module, image.data()));
    TRY(DRIVER(cuModuleGetFunction)(&twin.skipped, module, renamed.c_str()));
    return cuFuncGetParamInfo(*function, 0, &offset, &twin.argument_bytes);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    std::lock_guard guard(lock);
    if (twins.contains(function)) TRY(DRIVER(cuFuncSetAttribute)(twins[function].skipped, attribute, value));
    return DRIVER(cuFuncSetAttribute)(function, attribute, value);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
    static const auto launch = DRIVER(cuLaunchKernelEx);
    static std::ofstream log(LOG, std::ios::app);
    std::lock_guard guard(lock);
    if (!twins.contains(function)) return launch(config, function, arguments, extra);

    const Twin& twin = twins[function];
    const auto* first = static_cast<const uint64_t*>(arguments[0]);
    const std::vector words(first, first + twin.argument_bytes / 8);
    const bool cluster = config->numAttrs && config->attrs->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    const std::string group = twin.name + (cluster ? " cluster" : config->numAttrs ? " cooperative" : " plain");
    const std::string shape = shape_of(words);
    const unsigned most_blocks = twin.name.starts_with("_Z7held_") ? MOST_PANEL_BLOCKS : MOST_BLOCKS;

    Coverage& coverage = covered[group];
    double seconds = 0;
    if (config->gridDimX <= most_blocks && coverage.seconds < ALLOWANCE && coverage.lacks(shape)) {
        const auto start = std::chrono::steady_clock::now();
        TRY(launch(config, function, arguments, extra));
        TRY(cuStreamSynchronize(config->hStream));
        seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        coverage.add(shape, seconds);
    } else {
        TRY(cluster ? launch_without_cluster(*config, twin.skipped, words) : launch(config, twin.skipped, arguments, extra));
    }
    log << group << ' ' << config->gridDimX << ' ' << shape << ' ' << seconds << std::endl;
    return CUDA_SUCCESS;
}

// Racecheck faults on cuBLAS's fastest half products too, if it skips them. The pedantic ones are plain kernels.
extern "C" int cublasGemmStridedBatchedEx(void* handle, int op_a, int op_b, int m, int n, int k, void* alpha,
                                          void* a, int a_type, int lda, long a_stride,
                                          void* b, int b_type, int ldb, long b_stride, void* beta,
                                          void* c, int c_type, int ldc, long c_stride, int count, int, int algorithm) {
    constexpr int CUBLAS_COMPUTE_32F_PEDANTIC = 69;
    return REAL("libcublas.so.13", cublasGemmStridedBatchedEx)(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, a_stride,
        b, b_type, ldb, b_stride, beta, c, c_type, ldc, c_stride, count, CUBLAS_COMPUTE_32F_PEDANTIC, algorithm);
}
