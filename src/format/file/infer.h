/*
 * Inferring columns from a sample of files.
 */
#ifndef DLT_INFER_H
#define DLT_INFER_H

#include "access/tupdesc.h"

#include "format/file/bytes.h"
#include "format/value/options.h"

typedef struct Inference Inference;

extern Inference *inference_begin(const FormatOptions *options);
extern bool inference_add_file(Inference *self, FileSpan span);
extern void inference_add_folders(Inference *self, const char *file);
extern TupleDesc inference_end(Inference *self);

#endif
