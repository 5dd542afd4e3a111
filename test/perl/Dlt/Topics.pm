# Sending some messages to a topic of their own, and seeing what read_kafka makes of them.
#
#   my $topics = Dlt::Topics->launch;              # a server, a broker and a registry
#   my $topic = $topics->fill(@messages);
#   $topics->load($topic, 'id, name', format => 'json', schema => 'id int, name text')
#
# The result of load has a line for each message that made a row or an entry in quarantine, in the
# order of their offsets: the values with "|" between them and "~" for null, or "! " and the reason.
# The table is then called "loaded", until the next load.  A test must also use Dlt::Kafka, which
# has the harness install the rig.
package Dlt::Topics;

use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Node;
use Dlt::Registry;
use Dlt::Sql qw(define_stream literal);

sub launch
{
	my ($class, @settings) = @_;
	my $kafka = Dlt::Kafka->spawn;
	my $self = bless { kafka => $kafka, registry => Dlt::Registry->launch, count => 0 }, $class;

	$self->{node} = Dlt::Node->launch('main', 'fsync = off', 'client_min_messages = error', @settings);
	$kafka->wait_until_ready;
	$self->create_server;
	return $self;
}

sub node { return shift->{node}; }
sub kafka { return shift->{kafka}; }
sub registry { return shift->{registry}; }

sub create_server
{
	my ($self) = @_;

	return $self->kafka->create_server($self->node, 'broker', 'schema.registry.url' => $self->registry->url);
}

# Go on in a new database of this encoding.
sub use_encoding
{
	my ($self, $encoding) = @_;

	$self->node->sql("CREATE DATABASE \L$encoding\E ENCODING '$encoding' TEMPLATE template0");
	$self->node->use_database(lc $encoding);
	$self->node->sql('CREATE EXTENSION dlt');
	return $self->create_server;
}

# The name of the topic that the next fill makes.
sub next_topic
{
	my ($self) = @_;

	return 'topic' . ($self->{count} + 1);
}

sub fill
{
	my ($self, @messages) = @_;
	my $topic = 'topic' . ++$self->{count};

	$self->kafka->create_topic($topic);
	$self->kafka->produce($topic, @messages) if @messages;
	return $topic;
}

# The call, after STREAM.
sub stream
{
	my ($self, $topic, %options) = @_;

	%options = (server => 'broker', topics => $topic, %options);
	return 'STREAM read_kafka(' . join(', ', map { "$_ => " . literal($options{$_}) } sort keys %options) . ')';
}

sub define
{
	my ($self, $topic, $columns, %options) = @_;

	# A streaming table must keep _unchanged.  It is shown only if it is asked for.
	my $hidden = ($options{envelope} // '') =~ /^debezium/ && $columns !~ /_unchanged|^[*]/ ? '_unchanged,' : '';

	return "DROP TABLE IF EXISTS loaded;\n"
	  . define_stream('loaded', "SELECT $hidden _offset AS place, $columns FROM " . $self->stream($topic, %options));
}

sub refresh
{
	my ($self, $script) = @_;

	return $self->node->sql("SET client_encoding = 'UTF8';\n" . ($script // '') . <<~'SQL') . "\n";
		SELECT FROM dlt.refresh('loaded') \g /dev/null
		SELECT string_agg(format('coalesce(%I::text, ''~'')', attname), ', ' ORDER BY attnum) AS columns
		FROM pg_attribute
		WHERE attrelid = 'loaded'::regclass AND attnum > 1 AND attname <> 'place' \gset
		SELECT line
		FROM (SELECT place, array_to_string(ARRAY[:columns], '|') FROM loaded
		      UNION ALL
		      SELECT split_part(origin, ':', 3)::bigint, '! ' || reasons[1]
		      FROM dlt.quarantine WHERE dataset = 'public.loaded') l (place, line)
		ORDER BY place;
		SQL
}

sub load
{
	my ($self, @arguments) = @_;

	return $self->refresh($self->define(@arguments));
}

# Refresh, and count the rows and entries in quarantine, their offsets, and the rows alone.  Sending
# each as text proves that it is validly encoded.  The result is that of Dlt::Node's attempt.
sub count_outcomes
{
	my ($self) = @_;

	return $self->node->attempt(<<~'SQL');
		SELECT FROM dlt.refresh('loaded') \g /dev/null
		SELECT count(*), count(DISTINCT place), count(*) FILTER (WHERE is_row AND image IS NOT NULL)
		FROM (SELECT place, true, convert_to(l::text, 'UTF8') FROM loaded l
		      UNION ALL
		      SELECT split_part(origin, ':', 3)::bigint, false, convert_to(q::text, 'UTF8') FROM dlt.quarantine q
		     ) o (place, is_row, image);
		SQL
}

# The columns of the table that was last loaded, less those that start with an underscore.
sub columns
{
	my ($self) = @_;

	return $self->node->sql(<<~'SQL');
		SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = 'loaded'::regclass AND attnum > 1 AND attname !~ '^_|^place$'
		SQL
}

1;
