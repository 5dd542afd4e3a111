/*
 * Inferring columns from a sample of files.
 */
#ifndef DLT_INFER_H
#define DLT_INFER_H

#include "access/tupdesc.h"

#include "format/file/bytes.h"
#include "format/value/record.h"

typedef struct Inference Inference;

extern Inference *inference_begin(const FormatOptions *options, bool reads_all);
extern bool inference_add_file(Inference *self, FileSpan span);
extern void inference_add_folders(Inference *self, const char *file);
extern TupleDesc inference_end(Inference *self);

extern void inference_add_type(Inference *self, const char *name, Oid type, int32 typmod);
extern void inference_add_value(Inference *self, const char *name, const Field *field);
extern int inference_count(const Inference *self);
extern Oid inference_type_of(const Inference *self, const Field *field);

#endif
