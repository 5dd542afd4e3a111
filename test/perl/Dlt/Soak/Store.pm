# A store, which keeps three copies of its data: one by polling the feed, one that an outside client
# makes from its topic, and one that a continuous pipeline of its own makes from that topic.
package Dlt::Soak::Store;

use strict;
use warnings;

use Dlt::Ingest qw(stream);
use Dlt::Sql qw(literal);
use JSON::PP qw(decode_json);

my %COLUMNS = ('silver.accounts' => 'id int, branch int, balance int', 'silver.customers' => 'id int, city text');

# Takes name, kafka, node (headquarters) and shops (the server that has each store's schema).
sub new
{
	my ($class, %options) = @_;

	return bless { %options, seq => 0, rows => {}, schema => "shop_$options{name}" }, $class;
}

sub name { return shift->{name}; }
sub topic { return 'store.' . shift->name; }
sub is_away { return shift->{is_away}; }

sub table_of
{
	my ($self, $type) = @_;

	return $type =~ s/^silver/$self->{schema}/r;
}

sub open_for_business
{
	my ($self) = @_;

	for my $type (sort keys %COLUMNS)
	{
		$self->{shops}->sql(
			sprintf "SELECT dlt.apply_changes('%s', %s, keys => '{id}')",
			$self->table_of($type),
			literal(stream($self->topic, record => $type, schema => $COLUMNS{$type})));
	}
	$self->{shops}->sql("SELECT dlt.create_pipeline('$self->{schema}', mode => 'continuous')");
	return $self->come_back;
}

# Until it comes back it neither polls nor reads its topic.
sub leave
{
	my ($self) = @_;

	$self->{is_away} = 1;
	return $self->{shops}->sql("SELECT dlt.stop('$self->{schema}')");
}

sub come_back
{
	my ($self) = @_;

	$self->{is_away} = 0;
	return $self->{shops}->sql("SELECT dlt.start('$self->{schema}')");
}

# An entry whose key has "*" deletes all rows of its record.
sub apply
{
	my ($rows, $type, $key_text, $value) = @_;
	my $key = decode_json($key_text);

	return delete $rows->{$type} if $key->{'*'};
	return delete $rows->{$type}{ $key->{id} } if !length $value;
	return $rows->{$type}{ $key->{id} } = join '|', @{ decode_json($value) }{ $COLUMNS{$type} =~ /(\w+) \w+/g };
}

sub flattened
{
	my ($rows) = @_;

	return [ map { values %$_ } values %$rows ];
}

# It never reads an entry twice, so one that appears behind its position is missed.
sub polled_rows
{
	my ($self) = @_;

	for my $entry (split /\n/, $self->{node}->sql("SELECT * FROM dlt.read_feed('edge.feed', '$self->{name}', after => $self->{seq})"))
	{
		($self->{seq}, my @change) = split /\|/, $entry;
		apply($self->{rows}, @change);
	}
	return flattened($self->{rows});
}

# Messages may be repeated, so of those of a key the highest sequence counts.  This reads the whole topic,
# so a reset has nothing to take away.
sub consumed_rows
{
	my ($self) = @_;
	my (%latest, %rows);

	return [] if !grep { $_ eq $self->topic } $self->{kafka}->topics;
	for my $message ($self->{kafka}->consume($self->topic))
	{
		my $known = $latest{ $message->{key} };

		$latest{ $message->{key} } = $message if !$known || $message->{headers}{'dlt.seq'} > $known->{headers}{'dlt.seq'};
	}
	apply(\%rows, $_->{headers}{'dlt.record'}, @$_{qw(key value)}) for grep { !exists $_->{headers}{'dlt.reset'} } values %latest;
	return flattened(\%rows);
}

sub applied_rows
{
	my ($self) = @_;

	return [ split /\n/, $self->{shops}->sql(join '', map { 'TABLE ' . $self->table_of($_) . ';' } sort keys %COLUMNS) ];
}

1;
