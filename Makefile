EXTENSION = dlt
MODULE_big = dlt
DLT_VERSION = 0.1.0

top := $(dir $(firstword $(MAKEFILE_LIST)))
OBJS = $(patsubst $(top)%.c,%.o,$(sort $(wildcard $(top)src/*.c $(top)src/*/*.c)))
PG_CPPFLAGS = -I$(top)src

# The install script is joined from each folder's piece, in dependency order.
SCRIPT_PIECES = $(addprefix $(top)src/, \
	util/util.sql catalog/catalog.sql capture/capture.sql source/source.sql ivm/ivm.sql \
	pipeline/functions.sql pipeline/views.sql pipeline/events.sql)
DATA_built = dlt--$(DLT_VERSION).sql

PG_CONFIG ?= pg_config
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard $(top)src/*/*.h)

dlt--$(DLT_VERSION).sql: $(SCRIPT_PIECES)
	cat $^ > $@
