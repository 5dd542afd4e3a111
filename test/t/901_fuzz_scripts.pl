# A damaged script of Pipeline SQL deploys, or gives an error that has a proper SQLSTATE and a place.
#
# Each case has its own seed.  DLT_SEED is the first, and DLT_ROUNDS their number.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Random qw(between chance pick);
use Dlt::Random::Session;
use Test::More;

my $DEFAULT_ROUNDS = 1500;
my $MOST_FAILURES = 10;

my @SCRIPTS = (
	<<~'SQL',
	CREATE OR REFRESH MATERIALIZED VIEW totals ( city STRING NOT NULL COMMENT 'place' , n LONG ,
	CONSTRAINT k PRIMARY KEY ( city ) , CONSTRAINT c EXPECT ( n > 0 ) ON VIOLATION FAIL UPDATE )
	CLUSTER BY AUTO REFRESH POLICY INCREMENTAL AS SELECT city , count ( * ) AS n FROM named GROUP BY 1 ;
	CREATE TEMPORARY VIEW named AS SELECT CAST ( city AS STRING ) AS city FROM ${source} ;
	CREATE VIEW cities AS SELECT city FROM LIVE . totals
	SQL
	<<~'SQL',
	CREATE STREAMING TABLE `Latest` TBLPROPERTIES ( pipelines . reset . allowed = false ) ;
	CREATE FLOW f AS AUTO CDC INTO latest FROM STREAM ( events ) KEYS ( id ) IGNORE NULL UPDATES
	APPLY AS DELETE WHEN op = 'D' APPLY AS TRUNCATE WHEN op = 'T' SEQUENCE BY STRUCT ( seq , id )
	COLUMNS * EXCEPT ( op ) ;
	APPLY CHANGES INTO history FROM events KEYS ( id ) SEQUENCE BY seq STORED AS SCD TYPE 2 TRACK HISTORY ON city
	SQL
	<<~'SQL');
	CREATE STREAMING LIVE TABLE copy ( id , CONSTRAINT c EXPECT ( id > 0 ) ON VIOLATION QUARANTINE )
	COMMENT "all" PARTITIONED BY ( city ) AS SELECT * FROM STREAM ( LIVE . fresh ) ;
	CREATE TEMP VIEW fresh AS WITH w AS ( SELECT * FROM STREAM events ) SELECT * FROM w ;
	CREATE FLOW old AS INSERT INTO ONCE copy BY NAME SELECT id , $q$ ; $q$ AS city , E'\'${source}' AS op FROM events
	SQL

my @WORDS = (
	(map { split } @SCRIPTS),
	split(//, q{'"`$;()[]{}.\\}),
	qw(${ ${} ${none} $$ $1 /* */ -- :: U&" U&' x' N' E' 1e 0x `` ""),
	'(' x 3000, 'n' x 300, "\xef\xbb\xbf", "\xc3\xb1", "\r\n");

sub random_script
{
	my @words = split q{ }, pick(@SCRIPTS);

	splice @words, between(0, $#words), pick(0, 1, 1, 2, 6), map { pick(@WORDS) } 1 .. pick(0, 1, 1, 2)
	  for 1 .. pick(0, 1, 1, 1, 2, 4);
	splice @words, between(0, $#words) if chance(0.1);
	return join '', map { $_ . (chance(0.995) ? ' ' : pick('', "\n")) } @words;
}

my $node = Dlt::Node->launch(
	'fuzz',
	'fsync = off',
	'restart_after_crash = on',
	'client_min_messages = error',
	"statement_timeout = '30s'");
my $session = Dlt::Random::Session->new($node->connstr('postgres'));

# Whatever deploys is unchanged when deployed again.  Raising an error then undoes it.
$node->sql(<<~'SQL');
	CREATE TABLE events (id int, city text, op text, seq int);
	CREATE FUNCTION try(hex text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
	    script text := convert_from(decode(hex, 'hex'), 'UTF8');
	    variables jsonb := '{"source": "events"}';
	BEGIN
	    PERFORM dlt.deploy(script, variables => variables);
	    RAISE '%', CASE WHEN EXISTS (SELECT FROM dlt.deploy(script, variables => variables)
	                                 WHERE action <> 'unchanged') THEN 'unsteady' ELSE 'deployed' END;
	EXCEPTION WHEN OTHERS THEN
	    RETURN SQLSTATE || ' ' || convert_from(textsend(SQLERRM), 'UTF8');
	END $$;
	SQL

my $first_seed = $ENV{DLT_SEED} || 1;
my $rounds = $ENV{DLT_ROUNDS} || $DEFAULT_ROUNDS;
my ($failures, $deployed) = (0, 0);

for my $seed ($first_seed .. $first_seed + $rounds - 1)
{
	srand($seed * 2_654_435_761 % 2**32);
	my $script = random_script();
	my ($status, $output) = $session->run(sprintf q{SELECT try('%s')}, unpack 'H*', $script);

	$deployed++ if $output eq 'P0001 deployed';
	next if $status eq 'ok' && $output =~ /\A(?:P0001 deployed\z|(?!XX)\w{5} line \d+, column \d+: )/;
	fail("seed $seed");
	diag "$script\n$status: $output\nReplay with DLT_SEED=$seed DLT_ROUNDS=1.";
	last if ++$failures == $MOST_FAILURES;
}
$session->disconnect;

is($failures, 0, "$rounds scripts deploy or give a proper error");
cmp_ok($deployed, '>', $rounds / 10, 'a fair share of them deploy') if $rounds >= 100;

done_testing();
