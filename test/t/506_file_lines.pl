# Totals, units, footers and shifted rows are never loaded as data, and ordinary rows always are.
#
# DLT_SEED and DLT_ROUNDS steer the random files.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Random qw(between pick);
use Dlt::Volume;
use List::Util qw(sum0);
use Test::More;

my $node = Dlt::Node->launch('lines', 'fsync = off');
my $volume = Dlt::Volume->new($node);

# The types of the columns, the lines that are loaded, and those that are set aside with no value.
my $SUMMARY = <<~'SQL';
	SELECT substring(dlt.explain('loaded') FROM '(?n)schema: (.*)'),
	       string_agg(_line::text, ' ' ORDER BY _line) FILTER (WHERE _rescued_data IS NULL),
	       string_agg(_line::text, ' ' ORDER BY _line) FILTER (WHERE _rescued_data ? '_malformed' AND
	           jsonb_strip_nulls(to_jsonb(l) - '{_file,_line,_rescued_data}'::text[]) = '{}')
	FROM loaded l
	SQL

# Save lines, of which those that are no rows start with "!".  Return the numbers of the two sorts.
sub save
{
	my ($file, $header, @lines) = @_;
	my @others = grep { $lines[$_] =~ /\A!/ } 0 .. $#lines;
	my @rows = grep { $lines[$_] =~ /\A[^!]/ && lc $lines[$_] ne lc $header } 0 .. $#lines;

	$volume->put($file, join '', map { s/\A!//r . "\n" } $header, @lines);
	return join '|', map { join ' ', map { $_ + 2 } @$_ } \@rows, \@others;
}

# Assert what becomes of each line, with the columns inferred and given.
sub sorts
{
	my ($name, $schema, $text, %options) = @_;
	my $expected = "$schema|" . save('a.csv', split m{ / }, $text);
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is($volume->load($SUMMARY, 'a.csv', %options), $expected, "$name, inferred");
	is($volume->load($SUMMARY, 'a.csv', %options, schema => $schema), $expected, "$name, with a schema");
	return;
}

sub refusal
{
	my ($line, $cause, $way) = @_;

	return qr{\AERROR:  22P04: [^\n]*"landing/a.csv", line $line: [^\n]*$cause.*^HINT: [^\n]*$way}ms;
}

my $TWO = 'item text, amount bigint';
my $THREE = 'item text, name text, amount bigint';
my $KEYED = 'id bigint, name text, amount numeric';

sorts(@$_)
  for (
	[ 'totals and a footer', $THREE, 'item;name;amount / A;x;10 / B;y;20 / !Gesamt;;30 / !Seite 1;;' ],
	[ 'totals of one row', $THREE, 'item;name;amount / A;x;10 / !Total;;10' ],
	[ 'totals without a label', $THREE, 'item;name;amount / A;x;10 / B;y;20 / !;;30' ],
	[ 'a label among numbers', $KEYED, 'id;name;amount / 1;x;1.000,5 / 2;y;-0,25 / !Razem;;1.000,25' ],
	[ 'rounded totals', $KEYED, 'id,name,amount / 1,x,33.33 / 2,y,33.33 / 3,z,33.33 / !All,,100.00' ],
	[ 'units and subtotals', $TWO, 'item,amount / !,kg / nuts,10 / bolts,20 / !Subtotal,30 / !Total,30' ],
	[
		'subtotals of two ranks', $THREE,
		'item;name;amount / A;x;4 / B;x;5 / !Lugo;;9 / C;x;7 / !Vigo;;7 / !Galicia;;16 / '
		  . 'D;x;1 / E;x;1 / !Faro;;2 / !Algarve;;2 / !Iberia;;18'
	],
	[ 'a chance sum before totals', $THREE, 'item;name;amount / A;x;1 / B;y;2 / C;z;3 / !Summe;;6' ],
	[ 'totals at the top', $THREE, 'item;name;amount / !All stores;;30 / A;x;10 / B;y;20' ],
	[ 'a footer among numbers', $KEYED, 'id,name,amount / 1,x,1.5 / 2,y,4 /  / !Printed by Ana,,' ],
	[ 'joined files', $TWO, 'item,amount / !,kg / a,4 / ITEM,Amount / !,kg / b,5' ],
	[ 'totals with a unit', 'item text, name text, amount text', 'item;name;amount / A;x;10 kg / B;y;20 kg / !Summe;;30 kg' ],
	[ 'a currency in front', 'item text, name text, amount numeric', 'item;name;amount / A;x;R$ 10,50 / B;y;R$ 20,25 / !Soma;;R$ 30,75' ],
	[ 'a shifted row', 'a text, b text, c text', 'a,b,c / !1,Gil, Ana, / x,Rui,' ],
	[ 'mostly shifted rows', 'a text, b text, c text', 'a,b,c / !1,Gil, Ana, / !2,Sa, Rui, / x,Eva,' ],
	[ 'a short row', $THREE, 'item,name,amount / A,x,1 / !B,2 / C,y,5' ],
	[ 'a spare delimiter in each row', $TWO, 'item,amount / a,1, / b,5,' ],
	[ '1, 2, 3', $KEYED, 'id,name,amount / 1,a,1.5 / 2,b,1.5 / 3,,3.0' ],
	[ '1, 2, 3 after a name', 'item text, n bigint, note text', 'item,n,note / a,1,x / b,2,y / c,3,' ],
	[ '10, 20, 30', $TWO, 'item,amount / nuts,10 / bolts,20 / washers,30' ],
	[ '10, 20, 30 with names', $THREE, 'item,name,amount / Ana,x,10 / Rui,y,20 / Eva Maria Paz,z,30' ],
	[ '5, 10, 15', $TWO, 'item,amount / nuts,5 / bolts,10 / washers,15' ],
	[ 'a sum among keys', $TWO, 'item,amount / A1,10 / B2,5 / C3,15' ],
	[ 'doubling', $TWO, 'item,amount / a,1 / b,1 / c,2 / d,4 / e,8 / f,3' ],
	[ 'a firm called Total', $TWO, 'item,amount / Shell,10 / Galp,20 / Total,7' ],
	[ 'a last value that is missing', 'item text, name text', 'item,name / Ana,x / Rui,y / Eva Paz,' ],
	[ 'a round figure twice', $TWO, 'item,amount / nuts,100 / bolts,100' ],
	[ 'the same figure in each row', $TWO, 'item,amount / nuts,15 / bolts,15 / screws,15' ],
	[ 'an average amid rows', $TWO, 'item,amount / nuts,12 / bolts,18 / Big screws,15 / washers,7' ],
	[ 'a single row with a zero', 'item text, a bigint, b bigint', 'item,a,b / nuts,0,7' ],
	[ 'whole hours twice', 'item text, hours text', 'item,hours / Ana,8:00 / Rui,8:00' ],
	[ 'times of day', 'item text, opens text', 'item,opens / Kiel,8:00 / Bonn,9:30 / Trier,10:00' ],
	[ 'a row with only its key', $THREE, 'item,name,amount / A,x,10 / B,y,20 / C,,' ]);

# The line in doubt is marked.
for my $case (
	[ 'a sum with a gap', $THREE, 'item,name,amount / A,x,10 / B,y,20 / !C,,30' ],
	[ 'an unlikely sum', $TWO, 'item,amount / nuts,12 / bolts,15 / screws,20 / !Gesamt,47' ],
	[ 'totals that are wrong', $THREE, 'item,name,amount / A,x,10 / B,y,20 / !Total,,35' ],
	[ 'an average', $KEYED, 'id,name,amount / 1,x,1.5 / 2,y,2.5 / !Mean,,2' ],
	[ 'a phrase', $THREE, 'item,name,amount / A,x,10 / B,y,20 / !Printed by Ana,,' ],
	[ 'a sum of 1 and 2', $THREE, 'item,name,amount / nuts,x,1 / bolts,y,2 / !Summe,,3' ],
	[ 'a sum where rows have gaps too', $THREE, 'item,name,amount / nuts,x,10 / bolts,,20 / !Summe,,30' ],
	[ 'a time', $THREE, 'item,name,amount / A,x,10 / B,y,20 / !25/03/2026 10:15,,' ],
	[ 'a count', $THREE, 'item,name,amount / nuts,x,10 / bolts,y,20 / !Rows,2,' ],
	[ 'a sum with a long label', $TWO, 'item,amount / nuts,10 / bolts,20 / !Summe aller Teile,30' ],
	[ 'a sum without a key', 'id bigint, item text, price bigint, amount bigint', 'id,item,price,amount / 7,nuts,5,10 / 9,bolts,5,25 / !,Razem,5,35' ],
	[ 'a sum of two', $TWO, 'item,amount / Madrid,12 / Vigo,7 / !Gesamt,19' ],
	[ 'a round sum of three', $TWO, 'item,amount / Madrid,10 / Vigo,20 / Lugo,30 / !Summe,60' ],
	[ 'a label in another case', $TWO, 'item,amount / nuts,1 / bolts,2 / !Summe,3' ],
	[ 'a full line of totals', $THREE, 'item,name,amount / A1,x,10 / B2,y,20 / !Soma,-,30' ],
	[ 'subtotals without a gap', $TWO, 'item,amount / A,10 / B,20 / !Nord,30 / C,5' ],
	[ 'a sum with a date', 'item text, day date, amount numeric', 'item;day;amount / Kiel;25.03.2026;10,50 / Bonn;25.03.2026;20,25 / !Summe;25.03.2026;30,75' ],
	[ 'a rounded sum and an average', 'item text, a numeric, b numeric', 'item;a;b / Kiel;10,33;1,5 / Ulm;20,33;2,5 / Bonn;5,33;3,5 / !Gesamt;36,00;2,5' ],
	[ 'totals of more than is shown', $THREE, 'item,name,amount / Kiel,x,10 / Ulm,y,25 / Bonn,z,7 / Trier,z,1 / !Gesamt,,50' ],
	[ 'a count and a sum', $THREE, 'item,name,amount / A,x,10 / B,y,20 / !END,2,30' ],
	[ 'units in each column', 'item text, a bigint, b bigint', 'item,a,b / !unit,kg,EUR / A,1,2 / B,5,9' ],
	[ 'the sum of one row', $TWO, 'item,amount / Bonn,15 / !Summe,15' ],
	[ 'the sums of one row, with a gap', $THREE, 'item,name,amount / Bonn,x,10 / !Summe,,10' ],
	[ 'a sum of hours', 'item text, hours text', 'item,hours / Ana,7:45 / Rui,8:30 / !Summe,16:15' ],
	[ 'a sum of whole hours', 'item text, hours text', 'item,hours / Ana,7:45 / Rui,8:15 / !Summe,16:00' ],
	[ 'a sum of hours with seconds', 'item text, hours text', 'item,hours / Ana,20:45:40 / Rui,8:30:30 / !Summe,29:16:10' ],
	[ 'an average of two', $TWO, 'item,amount / Madrid,10 / Vigo,20 / !Mittel,15' ],
	[ 'two rounded averages', 'item text, a numeric, b numeric', 'item;a;b / Kiel;10,5;1,5 / Ulm;20;2 / Bonn;5;4,5 / !Mittel;11,83;2,67' ],
	[ 'subtotals that are written like rows', $TWO, 'item,amount / Lugo,53 / Vigo,43 / Faro,51 / !Razem,147 / Porto,29' ],
	[ 'a footer where rows have gaps too', $THREE, 'item,name,amount / Ulm,,7 / Kiel,x, / Bonn,y,40 / !Page 1 of 1,,' ],
	[ 'a sum of both signs', $TWO, 'item,amount / Bonn,144 / Ulm,-2 / Porto,12 / Kiel,46 / !Razem,200' ],
	[ 'a last word in capitals', $THREE, 'item,name,amount / Lugo,x,5 / Vigo,y,8 / !END,,' ],
	[ 'totals after a sum', $TWO, 'item,amount / a,4 / b,5 / c,9 / d,1 / e,6 / f,7 / !g,16' ])
{
	my ($name, $schema, $text) = @$case;
	my ($rows, $line) = split /[|]/, save('a.csv', split m{ / }, $text);

	like($volume->load($SUMMARY, 'a.csv', @$_), refusal($line, 'whether', 'odd_lines'), "$name is refused")
	  for [], [ schema => $schema ];
	is( $volume->load('SELECT count(*) FROM loaded WHERE _rescued_data IS NULL', 'a.csv', odd_lines => 'load'),
		1 + split(/ /, $rows),
		"$name can be loaded");
	sorts("$name can be set aside", $schema, $text, odd_lines => 'set_aside');
}

# Such a line could retype a column that is inferred.  In one that is declared, its words do not fit.
for my $case (
	[ 'id int', 'id / 1 / 2 / !unknown' ],
	[ 'a int, b int', 'a,b / !kg,EUR / 1,2 / 5,9' ],
	[ 'id int, name text', 'id,name / !oops,a / 1,b / 5,c' ],
	[ 'item text, a int, b int', 'item,a,b / !,1000 t,% / A,1,2 / B,5,9' ])
{
	my ($schema, $text) = @$case;
	my (undef, $line) = split /[|]/, save('a.csv', split m{ / }, $text);
	my $rescued = 'SELECT _line FROM loaded WHERE _rescued_data IS NOT NULL';

	like($volume->load($rescued, 'a.csv'), refusal($line, 'whether', 'odd_lines'), "$text is refused");
	is($volume->load($rescued, 'a.csv', schema => $schema), $line, "$text is rescued under a schema");
}

sorts("$_, in files that have odd lines", $TWO, "item,amount / $_", odd_lines => 'set_aside')
  for 'Bonn,100 / !Summe,100', 'Madrid,10 / Vigo,20 / !Summe,30', 'Madrid,12 / Vigo,24 / Lugo,9 / !Summe,45 / !Mittel,15',
  'Madrid,10 / Vigo,26 / !Summe,36 / !Mittel,18';

subtest 'the totals of no rows' => sub {
	my @load = ('SELECT count(amount) FROM loaded', 'a.csv', schema => 'item text, amount numeric');

	save('a.csv', 'item;amount', 'Summe;0,00');
	like($volume->load(@load), refusal(2, 'whether', 'odd_lines'), 'are refused');
	is($volume->load(@load, odd_lines => 'set_aside'), 0, 'can be set aside');
	is($volume->load(@load, odd_lines => 'load'), 1, 'can be loaded');
};

subtest 'headers' => sub {
	my $rows = q{SELECT to_jsonb(l) - '{_file,_line,_rescued_data}'::text[] FROM loaded l ORDER BY _line};
	my $load = sub {
		$volume->put('a.csv', shift() =~ s{ / }{\n}gr . "\n");
		return $volume->load($rows, 'a.csv', @_);
	};

	is($load->('Sales by store, March / k,v / A,1'), '{"k": "A", "v": 1}', 'a title with a comma');
	is($load->('k, v / A,1'), '{"k": "A", "v": 1}', 'a header with a space');
	is($load->('k,v / --,--- / A,1'), '{"k": "A", "v": 1}', 'a rule of dashes');
	like($load->('Sales,March / k,v / A,1'), refusal(2, 'whether', 'skip_rows'), 'a title like a header');
	like($load->('Staff, March / k,v / A,x'), refusal(1, 'whether', 'skip_rows'), 'a title above words');
	like($load->('Account:;DE1; / From:;25.03.2026; /  / k;v;w / A;1;2'), refusal(1, 'whether', 'skip_rows'), 'a block of notes');
	like($load->(',name / a,b / c,d'), refusal(2, 'whether', 'skip_rows'), 'a header like a title');
	like($load->('k,v,"note / A,x,"a, b" / B,y,"c, d"', @$_), refusal(1, 'quote', ''), 'an open quote')
	  for [], [ schema => 'k text, v text, note text' ];
	like($load->($_), refusal(1, 'whether', 'skip_rows'), "a title above words: $_")
	  for 'Staff,March / k,v,w / A,x,y', 'Staff,March, / k,v,w / A,x,y', 'Staff,March /  / k,v / A,x', 'List:,Staff / k,v / A,x';
	is($load->(',v,w / A,x,y / B,x,z') =~ tr/{//, 2, 'words below a header whose first column has no name');
	is($load->('k,v /  / A,x /  / B,y') =~ tr/{//, 2, 'words with an empty line after each');
	for my $text ('k,"v / A,5" / B,y', '"k,v / A,5" / B,y / C,z', 'k,"v / A,x / B,5" / C,z')
	{
		like($load->($text, @$_), refusal(1, '(?:quote|header)', ''), "a quote that a row closes: $text")
		  for [], [ schema => 'k text, v text' ];
	}
	is($load->('"k / id",v,"w / kg" / A,x,y'), '{"v": "x", "k_id": "A", "w_kg": "y"}', 'line breaks in names');
	is($load->('k,"v / a,b" / A,x', schema => 'k text, "v a,b" text'), '{"k": "A", "v a,b": "x"}', 'with a delimiter');
	like($load->('k,v / a,b / v,k / c,d'), refusal(3, 'second header', 'Split'), 'another order');
	is($load->(qq{k,v / a,b / \xef\xbb\xbf"K","V"}), '{"k": "a", "v": "b"}', 'a repeat after a mark');

	is($load->('n,n,N / 1,2,3'), '{"n": 1, "n_2": 2, "n_3": 3}', 'a repeated name');
	is($load->('n,n,n_2 / 1,2,3'), '{"n": 1, "n_2": 3, "n_3": 2}', 'whose number is taken');
	is($load->('n,n / 1,2', schema => 'n_2 int, n int'), '{"n": 1, "n_2": 2}', 'with a schema');
	is($load->("a\xc3\xb1o,ano / 1,2", schema => 'ano int'), '{"ano": 2}', 'the exact name comes first');
	is($load->("Co\xcc\x81digo / 1", schema => 'codigo int'), '{"codigo": 1}', 'a separate accent');
	is($load->('ano / 1', schema => "a\xc3\xb1o int"), qq{{"a\xc3\xb1o": 1}}, 'an accent in the column');
};

$volume->put('accents/1.csv', "C\xc3\xb3digo\n1\n");
$volume->put('accents/2.csv', "Codigo\n2\n");
is($volume->load($SUMMARY, 'accents'), qq{"c\xc3\xb3digo" bigint|2 2|}, 'files that differ by accents share a column');

subtest 'flows with keys' => sub {
	my $outcome = <<~'SQL';
		SELECT FROM dlt.refresh('keyed');
		SELECT string_agg(item, ' ' ORDER BY item),
		       (SELECT string_agg(origin, ' ') FROM dlt.quarantine WHERE dataset = 'public.keyed')
		FROM keyed;
		SQL

	save('a.csv', 'item,name,amount', 'A,x,10', 'B,y,20', 'Total,,30');
	for my $call (q{apply_changes('keyed', $$STREAM read_files('landing/a.csv')$$, '{item}', '_line')},
		q{apply_changes_from_snapshot('keyed', $$SELECT * FROM read_files('landing/a.csv')$$, '{item}')})
	{
		is($volume->outcome("DROP TABLE IF EXISTS keyed; SELECT FROM dlt.$call; $outcome"),
			'A B|landing/a.csv:4', 'totals go to quarantine');
	}
	save('a.csv', 'item,name,amount', 'A,x,10', 'B,y,z,20');
	like($volume->outcome($outcome), qr/line 3: it has 4 fields.*must be whole/s, 'a shifted row fails a snapshot');
};

# Reports of several blocks, and daily files of small numbers, in which sums abound by chance.
sub report
{
	my (@lines, @all);

	for my $group (1 .. between(1, 400))
	{
		my @cents = map { between(-500, 99_999) } 1 .. between(3, 40);

		push @all, @cents;
		push @lines, map { sprintf 'A%d;%s;%.2f', $group, pick(qw(red blue)), $_ / 100 } @cents;
		push @lines, sprintf '!Gruppe %d;;%.2f', $group, sum0(@cents) / 100;
	}
	return map { tr/./,/r } @lines, sprintf('!Alle;;%.2f', sum0(@all) / 100), '!Seite 1;;';
}

sub ordinary
{
	return map {
		join ';', pick(qw(tea jam bread), 'olive oil'), pick(qw(Ana Rui), 'Eva Paz'), between(-1, 4)
	} 1 .. pick(2, 3, 3, 4, 5, 8, 50);
}

my $first_seed = $ENV{DLT_SEED} || 1;

for my $seed ($first_seed .. $first_seed + ($ENV{DLT_ROUNDS} || 3) - 1)
{
	srand($seed * 2_654_435_761 % 2**32);
	my $lines = save('report.csv', 'item;name;amount', report());
	my $count = 0;

	is($volume->load($SUMMARY, 'report.csv'), "item text, name text, amount numeric|$lines", "a report, seed $seed");
	for my $day (1 .. 200)
	{
		my @rows = ordinary();

		$count += @rows;
		save("days$seed/$day.csv", 'item;name;amount', @rows);
	}
	is($volume->load('SELECT count(amount) FROM loaded', "days$seed"), $count, "daily files, seed $seed");
}

done_testing();
