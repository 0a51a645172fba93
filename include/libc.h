// From the system's C library.

// Formats what the error reporter receives.
int vsnprintf(char* buffer, size_t size, const char* format, TfLiteVaList arguments);

// Tells which file the system's loader chose.
typedef struct {
  const char* dli_fname;
  void* dli_fbase;
  const char* dli_sname;
  void* dli_saddr;
} Dl_info;
int dladdr(const void* address, Dl_info* info);

// The heap that the library's tensors and arrays live on.
void* realloc(void* memory, size_t size);
void free(void* memory);

// Stand in for callbacks that must cost nothing.
size_t strlen(const char* text);
int abs(int value);
