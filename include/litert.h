// The part of libLiteRt's C API that the litert engine calls, as of LiteRT 2.5.1. Several of these
// functions are internal and change between releases, so only that one file is supported.

typedef int LiteRtStatus;  // 0 is success

typedef struct LiteRtEnvironmentT* LiteRtEnvironment;
typedef struct LiteRtModelT* LiteRtModel;
typedef struct LiteRtOptionsT* LiteRtOptions;
typedef struct LiteRtOpaqueOptionsT* LiteRtOpaqueOptions;
typedef struct LiteRtCompiledModelT* LiteRtCompiledModel;
typedef struct LiteRtTensorBufferT* LiteRtTensorBuffer;
typedef struct LiteRtAcceleratorT* LiteRtAccelerator;
typedef struct LiteRtDelegateWrapperT* LiteRtDelegateWrapper;
typedef struct LiteRtProfilerT* LiteRtProfiler;

// ---- The environment, which lists the accelerators

#define kLiteRtEnvOptionTagAutoRegisterAccelerators 24
#define kLiteRtEnvOptionTagMinLoggerSeverity 25
#define kLiteRtAnyTypeInt 2

// Upstream's value is a union of 8 bytes. Only its integer is needed here.
typedef struct { int type; int64_t int_value; } LiteRtAny;
typedef struct { int tag; LiteRtAny value; } LiteRtEnvOption;

LiteRtStatus LiteRtCreateEnvironment(int count, const LiteRtEnvOption*, LiteRtEnvironment* made);
void LiteRtDestroyEnvironment(LiteRtEnvironment);

// ---- Accelerators. Compiling asks each one for a delegate, and applies it before asking the next.

#define kLiteRtHwAcceleratorCpu 1

typedef LiteRtStatus (*LiteRtCreateDelegate)(void* runtime, LiteRtEnvironment, LiteRtAccelerator,
                                             LiteRtOptions, LiteRtDelegateWrapper* made);

// The start of upstream's struct, which goes on with more functions.
typedef struct {
  uint64_t abi_header;
  LiteRtStatus (*get_name)(LiteRtAccelerator, const char**);
  LiteRtStatus (*get_version)(LiteRtAccelerator, void*);
  LiteRtStatus (*get_hardware_support)(LiteRtAccelerator, int*);
  LiteRtStatus (*is_responsible_for_jit)(LiteRtAccelerator, bool*);
  LiteRtCreateDelegate create_delegate;
} LiteRtAcceleratorDef;
extern const LiteRtAcceleratorDef* LiteRtStaticLinkedAcceleratorXnnpackDef;

LiteRtStatus LiteRtCreateAccelerator(LiteRtAccelerator* made);
LiteRtStatus LiteRtSetAcceleratorGetName(
    LiteRtAccelerator, LiteRtStatus (*)(LiteRtAccelerator, const char**));
LiteRtStatus LiteRtSetAcceleratorGetVersion(
    LiteRtAccelerator, LiteRtStatus (*)(LiteRtAccelerator, void*));
LiteRtStatus LiteRtSetAcceleratorGetHardwareSupport(
    LiteRtAccelerator, LiteRtStatus (*)(LiteRtAccelerator, int*));
LiteRtStatus LiteRtSetDelegateFunction(LiteRtAccelerator, LiteRtCreateDelegate);
// The environment owns the accelerator from here on.
LiteRtStatus LiteRtRegisterAccelerator(
    LiteRtEnvironment, LiteRtAccelerator, void* data, void (*release)(void*));
LiteRtStatus LiteRtWrapDelegate(
    TfLiteDelegate*, void (*release)(void*), LiteRtDelegateWrapper* made);

// ---- Options. Most are TOML text under an identifier, and unknown ones are ignored.

LiteRtStatus LiteRtCreateOptions(LiteRtOptions* made);
void LiteRtDestroyOptions(LiteRtOptions);
LiteRtStatus LiteRtSetOptionsHardwareAccelerators(LiteRtOptions, int kinds);
LiteRtStatus LiteRtCreateOpaqueOptions(
    const char* identifier, void* text, void (*release)(void*), LiteRtOpaqueOptions* made);
LiteRtStatus LiteRtAddOpaqueOptions(LiteRtOptions, LiteRtOpaqueOptions owned);

// ---- Models

// The bytes are not copied.
LiteRtStatus LiteRtCreateModelFromBuffer(
    LiteRtEnvironment, const void* bytes, size_t size, LiteRtModel* made);
void LiteRtDestroyModel(LiteRtModel);

// ---- Tensor buffers

typedef struct {
  uint32_t rank;  // upstream keeps it in the low 7 bits, under a flag for strides
  int32_t dimensions[8];
  uint32_t strides[8];
} LiteRtLayout;
typedef struct { TfLiteType element_type; LiteRtLayout layout; } LiteRtRankedTensorType;

// The memory must be aligned to 64 bytes.
LiteRtStatus LiteRtCreateTensorBufferFromHostMemory(
    const LiteRtRankedTensorType*, void* memory, size_t size, void (*release)(void*),
    LiteRtTensorBuffer* made);
void LiteRtDestroyTensorBuffer(LiteRtTensorBuffer);

// ---- Compiled models. Each holds one TFLite interpreter.

LiteRtStatus LiteRtCreateCompiledModel(
    LiteRtEnvironment, LiteRtModel, LiteRtOptions, LiteRtCompiledModel* made);
void LiteRtDestroyCompiledModel(LiteRtCompiledModel);
LiteRtStatus LiteRtGetCompiledModelInputTensorLayout(
    LiteRtCompiledModel, size_t signature, size_t input, LiteRtLayout* found);
LiteRtStatus LiteRtCompiledModelResizeInputTensorNonStrict(
    LiteRtCompiledModel, size_t signature, size_t input, const int* shape, size_t rank);
LiteRtStatus LiteRtGetCompiledModelOutputTensorLayouts(
    LiteRtCompiledModel, size_t signature, size_t count, LiteRtLayout* found, bool allocate);
// A NULL input buffer leaves that tensor where it is.
LiteRtStatus LiteRtRunCompiledModel(
    LiteRtCompiledModel, size_t signature, size_t input_count, LiteRtTensorBuffer* inputs,
    size_t output_count, LiteRtTensorBuffer* outputs);
LiteRtStatus LiteRtSetCompiledModelCancellationFunction(
    LiteRtCompiledModel, void* data, bool (*is_cancelled)(void* data));
// The caller frees the text. Reading it clears it.
LiteRtStatus LiteRtCompiledModelGetErrorMessages(LiteRtCompiledModel, char** text);

// ---- Profiling

#define kLiteRtOperatorInvokeEvent 2
#define kLiteRtDelegateProfiledOperatorInvokeEvent 8

typedef struct {
  const char* tag;
  int event_type;
  uint64_t start_timestamp_us;
  uint64_t elapsed_time_us;
  size_t memory_usage[6];
  uint64_t node;
  uint64_t subgraph;
  int event_source;
} LiteRtProfiledEvent;

LiteRtStatus LiteRtCompiledModelGetProfiler(LiteRtCompiledModel, LiteRtProfiler* found);
LiteRtStatus LiteRtStartProfiler(LiteRtProfiler);
LiteRtStatus LiteRtResetProfiler(LiteRtProfiler);
LiteRtStatus LiteRtGetNumProfilerEvents(LiteRtProfiler, int* count);
LiteRtStatus LiteRtGetProfilerEvents(LiteRtProfiler, int count, LiteRtProfiledEvent* found);
