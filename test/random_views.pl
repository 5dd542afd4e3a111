#!/usr/bin/env perl
# random_views.pl CONNINFO [FOLDER]: run t/301_random_views.pl's rounds on a running server.
#
# Give it a scratch database: it drops the schema "trial" there, and a bug may crash the server.
# Scripts that fail are saved in FOLDER, by default the current one.
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/perl";

use Dlt::Random::Campaign qw(check_random_views);
use Test::More;

my ($conninfo, $folder) = @ARGV;

die "usage: $0 CONNINFO [FOLDER]\n" if !$conninfo;
check_random_views($conninfo, $folder // '.');

done_testing();
