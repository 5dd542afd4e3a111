/*
 * The course of one running update, as its scheduler follows it.
 */
#ifndef DLT_COURSE_H
#define DLT_COURSE_H

#include "catalog/pipeline.h"
#include "util/board.h"
#include "worker/agenda.h"

typedef struct Course
{
	MemoryContext context; /* that holds all of it */
	Update *update;
	Pipeline *pipeline;
	List *agenda;
	UpdateState outcome; /* that it will have once its agenda is done */
	char *error;
	char *failed_dataset;
	TimestampTz failed_at; /* when that dataset was last tried */
	bool has_told_of_wait;
} Course;

extern Course *course_create(int64 update_id, List *active, const Course *old);
extern void course_start_job(Course *course, AgendaEntry *entry);
extern void course_end_job(Course *course, const Job *job);
extern void course_tell_of_wait(Course *course);
extern bool course_is_over(const Course *course);
extern bool course_try_end(Course *course);
extern void course_note_mail_failure(int64 update_id, const char *why);

#endif
