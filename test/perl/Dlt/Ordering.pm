# A seeded property test of the order that read_kafka gives.
#
# Each round has a source, a topic and three datasets that read it: every message, a replica and a
# history.  Between refreshes the source is written, truncated, snapshot and failed over; the connector
# repeats events; the topic gains partitions or is made anew; the producer's clock jumps back; and
# partitions lag behind each other.  The rounds go side by side, so that one refresh serves them all.
# DLT_SEED sets the seed of the first round, and DLT_ROUNDS their number.
package Dlt::Ordering;

use strict;
use warnings;

use Compress::Raw::Zlib ();
use Dlt::Ingest qw(stream);
use Dlt::Ordering::Source;
use Dlt::Random qw(between chance pick);
use Dlt::Sql qw(define_stream);
use Exporter qw(import);
use JSON::PP;
use Test::More;

our @EXPORT_OK = qw(check_order);

my $PHASES = 6;
my @KINDS = qw(postgres mysql plain postgres other plain);
my $json = JSON::PP->new->canonical;

sub fnv1a
{
	my ($key) = @_;
	my $hash = 0x811c9dc5;

	$hash = (($hash ^ $_) * 0x01000193) & 0xffffffff for unpack 'C*', $key;
	return $hash < 2**31 ? $hash : 2**32 - $hash;
}

# Each round has a stream of choices of its own.
sub reseed
{
	my ($seed, $phase) = @_;

	return srand(($seed * 100 + $phase) * 2_654_435_761 % 2**32);
}

sub new
{
	my ($class, $node, $kafka, $seed) = @_;
	my $kind = $KINDS[ $seed % @KINDS ];

	reseed($seed, 0);
	my $self = bless {
		node => $node, kafka => $kafka, seed => $seed, kind => $kind, name => "round$seed",
		source => Dlt::Ordering::Source->new($kind), count => between(1, 3),
		hash => pick(\&fnv1a, sub { Compress::Raw::Zlib::crc32(my $key = shift) }),
		clock => 1_700_000_000_000, first_phase => between(1, 2),
		unsent => [], recent => [], versions => {}, current => {}, story => []
	}, $class;

	$self->{source}->write_all_keys;
	$self->{source}->work;
	$self->emit($self->{source}->snapshot(0));
	$kafka->create_topic($self->{name}, partitions => $self->{count});
	return $self;
}

sub define
{
	my ($self) = @_;
	my $name = $self->{name};
	my $from = stream($name, schema => 'id int, v int', envelope => $self->{kind} eq 'plain' ? undef : 'debezium');

	return define_stream("ordered.${name}_all", "SELECT * FROM $from") . <<~"SQL";
		SELECT dlt.apply_changes('ordered.${name}_replica', \$\$$from\$\$, keys => '{id}');
		SELECT dlt.apply_changes('ordered.${name}_history', \$\$$from\$\$, keys => '{id}', stored_as_scd_type => 2);
		SQL
}

sub enqueue
{
	my ($self, $event, $is_repeat) = @_;
	my $key = defined $event->{id} ? qq({"id":$event->{id}}) : undef;
	my $row = { id => $event->{id}, v => $event->{v} };
	my $side = $event->{op} eq 'd' ? 'before' : 'after';
	my @values = $self->{kind} ne 'plain' ? { op => $event->{op}, $side => $row, source => $event->{source} } : ();

	push @values, $event->{op} eq 'd' ? undef : $self->{kind} eq 'plain' ? $row : ();
	for my $value (@values)
	{
		my %headers = %{ $event->{headers} // {} };

		$headers{number} = '' . ++$self->{number} if !$is_repeat && ($value || $self->{kind} eq 'plain');
		push @{ $self->{unsent} }, {
			key => $key, value => $value && $json->encode($value), headers => \%headers, timestamp => ++$self->{clock},
			partition => defined $key ? $self->{hash}->($key) % $self->{count} : between(0, $self->{count} - 1)
		};
	}
	return;
}

# Send new events, and note the versions that they start.
sub emit
{
	my ($self, @events) = @_;

	for my $event (@events)
	{
		my ($id, $v) = @$event{qw(id v)};

		$self->enqueue($event);
		push @{ $self->{recent} }, $event if $event->{op} ne 'r';
		$self->{current} = {} if $event->{op} eq 't';
		next if !defined $id;
		push @{ $self->{versions}{$id} }, $v if $v && $v != ($self->{current}{$id} // 0);
		$self->{current}{$id} = $v;
	}
	return;
}

# With $may_lag, a partition may hold its last messages back.
sub deliver
{
	my ($self, $may_lag) = @_;
	my @until = map { $may_lag && chance(0.4) ? between(0, scalar @{ $self->{unsent} }) : 1e9 } 1 .. $self->{count};
	my (@now, @later);

	push @{ @now + @later < $until[ $_->{partition} ] ? \@now : \@later }, $_ for @{ $self->{unsent} };
	$self->{kafka}->produce($self->{name}, @now) if @now;
	$self->{unsent} = \@later;
	push @{ $self->{story} }, 'lag' if @later;
	return;
}

# Nothing but the timestamps can order two growths that are read together, so then they are right.
sub grow
{
	my ($self) = @_;
	my $is_clock_off = !$self->{unread_growths} && chance(0.5);

	return if $self->{is_clock_off};
	$self->emit($self->{source}->write_all_keys) if $is_clock_off;
	$self->deliver;
	$self->{kafka}->add_partitions($self->{name}, $self->{count} += between(1, 2));
	$self->{unread_growths}++;
	return if !$is_clock_off;
	$self->{is_clock_off} = 1;
	$self->{clock} -= 3_600_000;
	push @{ $self->{story} }, 'clock';
	return $self->emit($self->{source}->write_all_keys);
}

sub repeat
{
	my ($self) = @_;
	my $recent = $self->{recent};
	my $from = between(0, $#$recent);

	# A connector stores no position between the halves of a change of key.
	$from-- if @$recent && $recent->[$from]{headers}{'__debezium.oldkey'};
	$self->enqueue($_, 1) for @$recent[ $from .. $#$recent ];
	return;
}

sub fail_over
{
	my ($self) = @_;

	$self->emit($self->{source}->fail_over);
	$self->{recent} = [];
	return $self->emit($self->{source}->write_all_keys);
}

# Call when all has been read.  The source is a new one too.
sub make_anew
{
	my ($self) = @_;

	$self->{kafka}->delete_topic($self->{name});
	$self->{kafka}->create_topic($self->{name}, partitions => $self->{count} = between(1, 3));
	$self->{clock} -= 3_600_000;
	$self->{node}->sql(join '', map { "SELECT dlt.seek('ordered.$self->{name}_$_', 'earliest');" } qw(all replica history));
	$self->{source}->fail_over;
	$self->{recent} = [];
	push @{ $self->{story} }, 'anew';
	return $self->emit($self->{source}->snapshot(0));
}

sub play
{
	my ($self, $phase) = @_;
	my ($source, $kind) = @$self{qw(source kind)};
	my %acts = (
		work => sub { $self->emit($source->work) },
		grow => sub { $self->grow },
		repeat => sub { $self->repeat },
		failover => sub { $self->fail_over },
		truncate => sub { $self->emit($source->truncate_table) },
		snapshot => sub { $self->emit($source->snapshot(0)) },
		incremental => sub { $self->emit($source->snapshot(1)) });
	my @choices = (('work') x 4, 'grow', $kind eq 'plain' ? () : qw(repeat truncate snapshot incremental));

	push @choices, 'failover' if $kind eq 'mysql';
	reseed($self->{seed}, $phase);
	$self->make_anew if delete $self->{is_doomed};
	for my $act (map { pick(@choices) } 1 .. between(2, 5))
	{
		push @{ $self->{story} }, $act;
		$acts{$act}->();
	}
	$self->{is_doomed} = $phase >= $self->{first_phase} && $phase < $PHASES && chance(0.08);
	$self->emit($source->write_all_keys) if $self->{is_doomed};
	$self->deliver($kind ne 'plain' && $kind ne 'other' && $phase < $PHASES && !$self->{is_doomed});
	return if $phase < $self->{first_phase};
	push @{ $self->{story} }, '|';
	@$self{qw(unread_growths is_clock_off)} = ();
	return $phase == $self->{first_phase} ? $self->define : ();
}

sub check
{
	my ($self) = @_;
	my $table = "ordered.$self->{name}";
	my ($rows, $versions) = ($self->{source}->rows, $self->{versions});
	my @ranks = ('_seq', $self->{kind} eq 'plain' ? () : '_source_position');
	my $falls = join ' OR ', map { "($_ > lag($_) OVER key) IS FALSE OR $_ IS NULL" } @ranks;

	# Repeats have no number.
	my $found = $self->{node}->sql(<<~"SQL");
		SELECT 'falling: ' || count(*) FILTER (WHERE falls)
		FROM (SELECT $falls AS falls FROM ${table}_all WHERE _headers ? 'number' AND id IS NOT NULL
		      WINDOW key AS (PARTITION BY id ORDER BY (_headers ->> 'number')::int)) m;
		SELECT id || ' is ' || v FROM ${table}_replica ORDER BY id;
		SELECT id || ' was ' || string_agg(v::text, ' ' ORDER BY __start_at) FROM ${table}_history GROUP BY id ORDER BY id;
		SQL
	my @expected = (
		'falling: 0',
		(map { "$_ is $rows->{$_}" } sort { $a <=> $b } keys %$rows),
		(map { "$_ was @{ $versions->{$_} }" } sort { $a <=> $b } keys %$versions));

	return is_deeply([ split /\n/, $found ], \@expected, "$self->{kind}, seed $self->{seed}")
	  || diag "@{ $self->{story} }\nReplay with DLT_SEED=$self->{seed} DLT_ROUNDS=1.\n",
	  $self->{node}->sql(<<~"SQL");
		SELECT _headers ->> 'number', _partition, _offset, id, v, _deleted, @{[ join ', ', @ranks ]}
		FROM ${table}_all ORDER BY _seq
		SQL
}

# The node is a Dlt::Ingest.
sub check_order
{
	my ($node, $kafka, $default_rounds) = @_;
	my $first = $ENV{DLT_SEED} || 1;
	my @rounds = map { Dlt::Ordering->new($node, $kafka, $_) } $first .. $first - 1 + ($ENV{DLT_ROUNDS} || $default_rounds);
	my $is_defined;

	for my $phase (1 .. $PHASES)
	{
		my $definitions = join '', map { $_->play($phase) } @rounds;

		$is_defined ||= $definitions ne '';
		$node->sql("$definitions SELECT FROM dlt.refresh('ordered')") if $is_defined;
	}
	$_->check for @rounds;
	return;
}

1;
