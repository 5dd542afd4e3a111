# A store, which keeps one copy of its data by polling the feed, and makes another from its topic.
package Dlt::Soak::Store;

use strict;
use warnings;

use JSON::PP qw(decode_json);

my %COLUMNS = ('silver.accounts' => [qw(id branch balance)], 'silver.customers' => [qw(id city)]);

sub new
{
	my ($class, $node, $kafka, $name) = @_;

	return bless { node => $node, kafka => $kafka, name => $name, seq => 0, rows => {} }, $class;
}

sub name { return shift->{name}; }

sub apply
{
	my ($rows, $type, $key, $value) = @_;
	my $place = "$type " . decode_json($key)->{id};

	return delete $rows->{$place} if !length $value;
	return $rows->{$place} = join '|', @{ decode_json($value) }{ @{ $COLUMNS{$type} } };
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
	return [ values %{ $self->{rows} } ];
}

# Messages may be repeated, so of those of a key the highest sequence counts.
sub consumed_rows
{
	my ($self) = @_;
	my $topic = "store.$self->{name}";
	my (%latest, %rows);

	return [] if !grep { $_ eq $topic } $self->{kafka}->topics;
	for my $message ($self->{kafka}->consume($topic))
	{
		my $known = $latest{ $message->{key} };

		$latest{ $message->{key} } = $message if !$known || $message->{headers}{'dlt.seq'} > $known->{headers}{'dlt.seq'};
	}
	apply(\%rows, $_->{headers}{'dlt.record'}, @$_{qw(key value)}) for values %latest;
	return [ values %rows ];
}

1;
