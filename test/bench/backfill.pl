# What it costs to replace a hundredth of a streaming table, against refreshing it fully.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled sales_rows);
use Bench::Report qw(heading report);
use Bench::Session;

