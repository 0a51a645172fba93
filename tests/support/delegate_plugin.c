// A delegate plugin for the tests. It takes every ADD, and every custom operator, and computes
// a + b + bias in float32. Options: bias, flags, refuse (the text to fail with), fail_prepare.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "declarations.h"  // the test joins the project's own headers into this

typedef struct {
  TfLiteDelegate delegate;
  float bias;
  bool fail_prepare;
  int kernels;
  void (*report)(const char*);
} Plugin;

typedef struct {
  Plugin* plugin;
  int a, b, out;
} Kernel;

int created, destroyed, applied, invoked, destroyed_in_use;
char last_options[256];

static void* Init(TfLiteContext* context, const char* buffer, size_t length) {
  const TfLiteDelegateParams* params = (const TfLiteDelegateParams*)buffer;
  TfLiteNode* node;
  TfLiteRegistration* registration;
  context->GetNodeAndRegistration(context, params->nodes_to_replace->data[0], &node, &registration);
  Kernel* kernel = malloc(sizeof(Kernel));
  const int* inputs = node->inputs->data;
  *kernel = (Kernel){(Plugin*)params->delegate, inputs[0], inputs[node->inputs->size - 1],
                     node->outputs->data[0]};
  kernel->plugin->kernels++;
  return kernel;
}

static void Free(TfLiteContext* context, void* kernel) {
  ((Kernel*)kernel)->plugin->kernels--;
  free(kernel);
}

static TfLiteStatus Prepare(TfLiteContext* context, TfLiteNode* node) {
  const Kernel* kernel = node->user_data;
  const TfLiteIntArray* dims = context->tensors[kernel->a].dims;
  size_t bytes = sizeof(int) * (dims->size + 1);
  return context->ResizeTensor(context, &context->tensors[kernel->out],
                               memcpy(malloc(bytes), dims, bytes));
}

static TfLiteStatus Invoke(TfLiteContext* context, TfLiteNode* node) {
  const Kernel* kernel = node->user_data;
  const TfLiteTensor* tensors = context->tensors;
  for (size_t i = 0; i < tensors[kernel->out].bytes / sizeof(float); i++) {
    tensors[kernel->out].data.f[i] =
        tensors[kernel->a].data.f[i] + tensors[kernel->b].data.f[i] + kernel->plugin->bias;
  }
  invoked++;
  return kTfLiteOk;
}

// Takes the first such node only, which is enough to tell that the delegate ran.
static TfLiteStatus Apply(TfLiteContext* context, TfLiteDelegate* delegate) {
  const Plugin* plugin = (Plugin*)delegate;
  applied++;
  if (plugin->fail_prepare) {
    plugin->report("the device went away");
    return kTfLiteError;
  }
  TfLiteIntArray* plan;
  context->GetExecutionPlan(context, &plan);
  for (int i = 0; i < plan->size; i++) {
    TfLiteNode* node;
    TfLiteRegistration* found;
    context->GetNodeAndRegistration(context, plan->data[i], &node, &found);
    if (found->builtin_code == kTfLiteBuiltinAdd || found->builtin_code == kTfLiteBuiltinCustom) {
      int taken[] = {1, plan->data[i]};
      TfLiteRegistration kernel = {.init = Init, .free = Free, .prepare = Prepare, .invoke = Invoke,
                                   .custom_name = "TestPlugin", .version = 1};
      return context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel,
                                                            (TfLiteIntArray*)taken, delegate);
    }
  }
  return kTfLiteOk;
}

TfLiteDelegate* tflite_plugin_create_delegate(const char* const* keys, const char* const* values,
                                              size_t count, void (*report)(const char*)) {
  Plugin plugin = {.delegate = {.Prepare = Apply}, .report = report};
  last_options[0] = 0;
  for (size_t i = 0; i < count; i++) {
    size_t used = strlen(last_options);
    snprintf(last_options + used, sizeof last_options - used, "%s=%s;", keys[i], values[i]);
    if (!strcmp(keys[i], "bias")) plugin.bias = atof(values[i]);
    if (!strcmp(keys[i], "flags")) plugin.delegate.flags = atoi(values[i]);
    if (!strcmp(keys[i], "fail_prepare")) plugin.fail_prepare = true;
    if (!strcmp(keys[i], "refuse")) {
      report(values[i]);
      return NULL;
    }
  }
  created++;
  return memcpy(malloc(sizeof plugin), &plugin, sizeof plugin);
}

void tflite_plugin_destroy_delegate(TfLiteDelegate* delegate) {
  destroyed++;
  if (((Plugin*)delegate)->kernels) {
    destroyed_in_use++;
  } else {
    free(delegate);
  }
}
