# An ordinary PGXS makefile, plus a few goals that set up their own server; test/harness/README.md
# describes those.

EXTENSION = dlt
MODULE_big = dlt

top := $(dir $(firstword $(MAKEFILE_LIST)))
VPATH = $(top)

DLT_VERSION := $(shell sed -n "s/^default_version = '\(.*\)'$$/\1/p" $(top)dlt.control)

objects := $(patsubst $(top)%.c,%.o,$(sort $(wildcard $(top)src/*.c $(top)src/*/*.c $(top)src/*/*/*.c)))
OBJS = $(filter-out src/cli/% src/parquet/%,$(objects))
CLI_OBJS = $(filter src/cli/%,$(objects))
PG_CPPFLAGS = -I$(top)src
SHLIB_LINK = -lz -lcurl -lexpat -lrdkafka

# Before 16 a module exports all its functions, and would call another module's of the same name.
SHLIB_LINK += $(if $(filter linux,$(PORTNAME)),-Xlinker -Bsymbolic-functions)

# The install script is joined from each folder's piece, in dependency order.
SCRIPT_PIECES = $(addprefix $(top)src/, \
	util/util.sql catalog/catalog.sql catalog/files.sql catalog/conventions.sql catalog/offsets.sql \
	catalog/feeds.sql capture/capture.sql kafka/kafka.sql source/source.sql source/files/files.sql \
	ivm/ivm.sql pipeline/functions.sql pipeline/views.sql source/files/views.sql \
	source/kafka/views.sql define/define.sql define/demux.sql demux/demux.sql refresh/refresh.sql \
	script/script.sql worker/worker.sql define/events.sql catalog/grants.sql)
DATA_built = dlt--$(DLT_VERSION).sql

# The scripts of ALTER EXTENSION, each named dlt--FROM--TO.sql.
DATA = $(patsubst $(top)%,%,$(wildcard $(top)src/updates/dlt--*--*.sql))

# PGXS builds a module or a program, and not both, but it will install a "script" that has a rule.
SCRIPTS_built = pgdlt

# Parquet is read by a program that is built only if DuckDB's header is under the prefix DUCKDB.
DUCKDB ?= $(patsubst %/include/duckdb.h,%,$(firstword \
	$(wildcard $(addsuffix /include/duckdb.h,/opt/duckdb /usr/local /usr))))
DUCKDB_RUNPATH ?= $(DUCKDB)/lib
SCRIPTS_built += $(if $(DUCKDB),dlt_parquet)

names = $(basename $(notdir $(sort $(wildcard $(top)$(1)))))
REGRESS := $(call names,sql/*.sql)
REGRESS_OPTS = --load-extension=dlt
ISOLATION := $(call names,test/specs/*.spec)
ISOLATION_OPTS = --load-extension=dlt --inputdir=$(top)test
PROVE_TESTS := $(patsubst %,test/t/%.pl,$(call names,test/t/*.pl))
TAP_TESTS := $(if $(PROVE_TESTS),1)
# So that the expected files do not depend on the server's own encoding and locale.
ENCODING = UTF8
NO_LOCALE = 1

EXTRA_CLEAN = shim $(CLI_OBJS) dlt_parquet src/parquet/main.o $(objects:.o=.d)

# These goals work without pg_config, so PGXS is read only when some other goal is wanted.
STANDALONE_GOALS = test demo bench soak lint format dist deb print-script

ifneq ($(filter-out $(STANDALONE_GOALS),$(or $(MAKECMDGOALS),all)),)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error could not find PGXS through $(PG_CONFIG); install the server's development files \
	or set PG_CONFIG ("make test" and "make demo" need neither))
endif
override with_llvm = no
override autodepend =
include $(PGXS)

# The compiler lists the headers of each object.  PGXS's own lists go by file names alone, which
# repeat from folder to folder.
$(objects): override CPPFLAGS += -MMD -MP
$(objects): | object-folders
-include $(objects:.o=.d)

.PHONY: object-folders
object-folders:
	@$(MKDIR_P) $(sort $(dir $(objects)))

$(CLI_OBJS) src/util/extension.o: override CPPFLAGS += -DDLT_VERSION='"$(DLT_VERSION)"'
$(CLI_OBJS) src/util/extension.o: dlt.control

$(CLI_OBJS): override CPPFLAGS += -I$(includedir)

pgdlt: $(CLI_OBJS)
	$(CC) $(CFLAGS) $^ $(LDFLAGS) $(LDFLAGS_EX) -L$(libdir) -L$(pkglibdir) -lpgcommon -lpgport \
		$(libpq) -lyaml -lm -o $@

# The server's own flags are left out, since they can lead to an older C++ library than DuckDB's.
src/parquet/main.o: override CPPFLAGS += -idirafter $(DUCKDB)/include
dlt_parquet: src/parquet/main.o
	$(CC) $(CFLAGS) $^ -L$(DUCKDB)/lib -Wl,-rpath-link,$(DUCKDB)/lib -Wl,-rpath,$(DUCKDB_RUNPATH) \
		-lduckdb -o $@

$(DATA_built): $(SCRIPT_PIECES)
	cat $^ > $@

PG_PROVE_FLAGS += -I test/perl
installcheck: export DLT_ROOT = $(abspath $(top))
installcheck: export DLT_SHARED ?= $(abspath $(top)../shared)

# A server from conda-forge names the compiler that built it, which is rarely installed.  The
# system's may not know the newest warnings, and its C library has no xlocale.h.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = gcc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
override CPPFLAGS += -idirafter shim

$(objects): | shim/xlocale.h

shim/xlocale.h:
	$(MKDIR_P) $(@D)
	echo '#include <locale.h>' > $@
endif

endif

.PHONY: $(STANDALONE_GOALS)

test demo bench soak:
	@$(top)test/harness/$@

lint format dist deb:
	@$(top).ci/$@

# For the linters.
print-script:
	@cat $(SCRIPT_PIECES)
