# However a file is saved, it gives the same rows, or an error that names the cause and the option.
#
# DLT_SEED and DLT_ROUNDS steer the random combinations.
use strict;
use warnings;
use utf8;

use Dlt::Node;
use Dlt::Random qw(chance pick shuffled);
use Dlt::Sql qw(difference);
use Dlt::Volume qw(gzipped);
use Encode qw(encode encode_utf8);
use JSON::PP;
use Test::More;

my @COLUMNS = qw(order_id customer note amount units sold_on seen_at is_paid);
my @TYPES = qw(bigint text text numeric bigint date timestamp boolean);
my $SCHEMA = join ', ', map { "$COLUMNS[$_] $TYPES[$_]" } 0 .. $#COLUMNS;
my $LIST = join ', ', @COLUMNS;

# All of it is in Latin-1.  The second row's date and units are ambiguous by themselves.
my @ORDERS = (
	[ 1, 'José Muñoz', 'plain', '1250.50', 12, '2026-03-25', '2026-03-25 08:30:00', 'true' ],
	[ 2, 'Zoë', 'said "hi"', '0.99', 1234, '2026-04-03', '2026-04-03 23:59:59', 'false' ],
	[ 3, 'Conceição', "two\nlines", '-1234567.25', 0, '2025-12-31', undef, 'true' ],
	[ 4, undef, undef, undef, undef, undef, undef, undef ],
	[ 5, "O'Neil, Pat", "a;b|c\td", '10.00', -7, '2024-02-29', '2024-02-29 00:00:00', undef ],
	[ 6, 'Müller & Söhne', "\"\n\n\",", '3.14', 1_000_000, undef, undef, 'false' ],
	[ 7, 'Ångström', ' C:\new ', '99.90', 5, '2026-01-01', '2026-01-01 12:00:01', 'true' ]);

my %SPELLINGS = (
	accented => sub { shift =~ tr/oe/ÓÉ/r },
	upper => sub { uc shift },
	title => sub { join ' ', map { ucfirst } split /_/, shift },
	padded => sub { (shift =~ s/_/  /r) . '  ' });

# A value as a form writes it.
sub written
{
	my ($value, $type, $form) = @_;

	return $form->{null} if !defined $value;
	if ($type eq 'numeric' || $type eq 'bigint')
	{
		my ($whole, $fraction) = split /[.]/, $value;
		my $mark = $type eq 'numeric' || $form->{groups_integers} ? $form->{thousands} : undef;

		$whole =~ s/(?<=\d)(?=(?:\d{3})+$)/$mark/g if $mark;
		return join $form->{point} // '.', $whole, $fraction // ();
	}
	if ($form->{dates} && ($type eq 'date' || $type eq 'timestamp'))
	{
		return $value =~ s/^(\d+)-(\d+)-(\d+)/sprintf $form->{dates}, $1, $2, $3/er;
	}
	return $form->{booleans}[ $value eq 'true' ] if $form->{booleans} && $type eq 'boolean';
	return $value;
}

sub csv_line
{
	my ($form, @values) = @_;
	my $delimiter = $form->{delimiter} // ',';
	my @fields = map { $form->{quoted} || /["\r\n\Q$delimiter\E]/ ? '"' . s/"/""/gr . '"' : $_ }
	  map { $_ // '' } @values;

	return join $delimiter . ($form->{spaced} ? ' ' : ''), @fields;
}

sub json_object
{
	my ($form, $names, $row, @order) = @_;
	my $json = JSON::PP->new->allow_nonref->ascii($form->{escaped} // 0);
	my @members;

	for my $i (grep { defined $row->[$_] || !$form->{sparse} } @order)
	{
		my $value = $row->[$i];
		my $text =
			!defined $value ? 'null'
		  : $TYPES[$i] =~ /bigint|numeric|boolean/ ? $value
		  : $json->encode(written($value, $TYPES[$i], $form));

		push @members, qq{"$names->[$i]": $text};
	}
	return '{' . join(', ', @members) . '}' if $form->{json} ne 'indented';
	return join $form->{eol} // "\n", '{', (map { "    $_," } @members[ 0 .. $#members - 1 ]),
	  "    $members[-1]", '}';
}

# The text of some rows in a form, and the line where each starts.
sub text_of
{
	my ($form, $rows) = @_;
	my $eol = $form->{eol} // "\n";
	my @order = @{ $form->{order} // [ 0 .. $#COLUMNS ] };
	my @names = map { $form->{spelling} ? $SPELLINGS{ $form->{spelling} }->($_) : $_ } @COLUMNS;
	my $is_array = ($form->{json} // 'lines') ne 'lines';
	my $blank = ($form->{delimiter} // ',') x ($form->{json} ? 0 : $#COLUMNS);
	my $header = csv_line($form, @names[@order]);
	my ($text, $line, @starts) = ('', 1);
	my $add = sub {
		for my $piece (map { "$_$eol" } @_)
		{
			$text .= $piece;
			$line += () = $piece =~ /\r\n|\r|\n/g;
		}
	};

	$add->('sep=' . ($form->{delimiter} // ',')) if $form->{sep};
	$add->('Orders of the año', '') if ($form->{title} // '') eq 'bare';
	$add->("Orders$blank", "Sent by Inés$blank", $blank) if ($form->{title} // '') eq 'padded';
	$add->('') if $form->{gaps};
	$add->($is_array ? '[' : $form->{json} || $form->{headless} ? () : $header);
	for my $i (0 .. $#$rows)
	{
		my $row = $rows->[$i];

		$add->('', $blank) if $form->{gaps} && $i % 3 == 1;
		$add->($header) if $form->{repeats} && $i % 5 == 4;
		push @starts, $line;
		$add->(
			$form->{json}
			? json_object($form, \@names, $row, @order) . ($is_array && $i < $#$rows ? ',' : '')
			: csv_line($form, map { written($row->[$_], $TYPES[$_], $form) } @order));
	}
	$add->(']') if $is_array;
	$add->($blank, '') if $form->{gaps};
	$text =~ s/$eol\z// if $form->{unended};
	return ($text, \@starts);
}

my $node = Dlt::Node->launch('forms', 'fsync = off');
my $volume = Dlt::Volume->new($node);
my $files = 0;

# Save rows in a form.  Return the file's name, and the lines where they start.
sub save
{
	my ($form, $rows) = @_;
	my ($text, $starts) = text_of($form, $rows);
	my $bytes = encode($form->{encoding} // 'UTF-8', ($form->{bom} ? "\x{feff}" : '') . $text);
	my $name = ++$files . ($form->{extension} // ($form->{json} ? '.json' : '.csv'));

	if (my $members = $form->{members})
	{
		my $size = 1 + int(length($bytes) / $members);

		$bytes = join '', map { gzipped($_) } unpack "(a$size)*", $bytes;
		$name .= '.gz';
	}
	$volume->put($name, $bytes);
	return ($name, $starts);
}

# COPY reads the clean file into the table "clean", as the judge of all forms.
sub copy_clean
{
	my ($rows) = @_;
	my $file = $volume->place((save({}, $rows))[0]);

	$node->sql(<<~"SQL");
		SET client_min_messages = warning;
		DROP TABLE IF EXISTS clean;
		CREATE TABLE clean ($SCHEMA);
		COPY clean FROM '$file' (FORMAT csv, HEADER, ENCODING 'UTF8');
		SQL
	return;
}

# Assert that a form gives the clean rows, with their types and lines, and rescues nothing.
sub gives_clean_rows
{
	my ($name, $form, $rows, %options) = @_;
	my ($file, $starts) = save($form, $rows);
	my $lines = join ',', @$starts;

	# Whole numbers in groups may be inferred as either type.
	my $types = join ', ',
	  map { $form->{groups_integers} ? "replace($_, 'numeric', 'bigint')" : $_ }
	  map { "pg_typeof($_)::text" } @COLUMNS;
	my $query = difference("(SELECT $LIST, $types, _line, _rescued_data FROM loaded)",
		"SELECT $LIST, $types, ('{$lines}'::int[])[order_id], NULL FROM clean");
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$options{encoding} //= $form->{encoding} if $form->{encoding} && !$form->{bom};
	is($volume->load($query, $file, %options, schema => $SCHEMA), '', "$name, with a schema");
	is($volume->load($query, $file, %options), '', "$name, inferred") if !$form->{needs_schema};
	return;
}

# The pattern of an error about a line of a file.
sub refusal
{
	my ($sqlstate, $file, $line, $cause, $option) = @_;

	return
	  qr{\AERROR:  $sqlstate: [^\n]*"landing/\Q$file\E", line $line: [^\n]*$cause.*^HINT: [^\n]*$option}ms;
}

my $DAY_FIRST = '%3$s/%2$s/%1$s';
my $MONTH_FIRST = '%2$d/%3$d/%1$s';
my %EUROPEAN =
  (delimiter => ';', point => ',', thousands => '.', groups_integers => 1, dates => $DAY_FIRST);
my %forms = (
	'clean' => {},
	'BOM' => { bom => 1 },
	'CR LF' => { eol => "\r\n" },
	'CR' => { eol => "\r" },
	'no last line break' => { unended => 1 },
	'semicolons' => { delimiter => ';' },
	'semicolons and decimal commas' => { delimiter => ';', point => ',' },
	'quoted decimal commas' => { point => ',' },
	'European spreadsheet' => { %EUROPEAN, booleans => [qw(FALSO VERDADERO)] },
	'American spreadsheet' =>
	  { thousands => ',', groups_integers => 1, dates => $MONTH_FIRST, booleans => [qw(FALSE TRUE)] },
	'spaces between thousands' => { %EUROPEAN, thousands => ' ', groups_integers => 0 },
	'spaces between thousands of integers' => { %EUROPEAN, thousands => ' ', needs_schema => 1 },
	'tabs' => { delimiter => "\t", extension => '.tsv' },
	'bars' => { delimiter => '|' },
	'Windows-1252' => { encoding => 'cp1252' },
	'Latin-1' => { encoding => 'latin1' },
	'UTF-16LE' => { encoding => 'UTF-16LE' },
	'UTF-16BE' => { encoding => 'UTF-16BE' },
	'UTF-16LE with a BOM' => { encoding => 'UTF-16LE', bom => 1 },
	'UTF-16BE with a BOM' => { encoding => 'UTF-16BE', bom => 1 },
	'UTF-32LE with a BOM' => { encoding => 'UTF-32LE', bom => 1 },
	'UTF-32BE with a BOM' => { encoding => 'UTF-32BE', bom => 1 },
	'header with accents' => { spelling => 'accented', needs_schema => 1 },
	'header in capitals' => { spelling => 'upper' },
	'header in words' => { spelling => 'title' },
	'header with spare spaces' => { spelling => 'padded' },
	'columns in another order' => { order => [ reverse 0 .. $#COLUMNS ] },
	'a space after each comma' => { spaced => 1 },
	'empty rows' => { gaps => 1 },
	'repeated headers' => { repeats => 1 },
	'a title' => { title => 'bare' },
	'a title as wide as the rows' => { title => 'padded' },
	'a sep= line' => { sep => 1, delimiter => ';' },
	'a sep= line with a rare delimiter' => { sep => 1, delimiter => '^' },
	'all quoted' => { quoted => 1 },
	'gzip' => { members => 1 },
	'gzip in several members' => { members => 9 },
	'CSV without an extension' => { extension => '' },
	'JSON lines' => { json => 'lines', extension => '.jsonl' },
	'JSON array' => { json => 'array' },
	'JSON indented' => { json => 'indented' },
	'JSON with escapes and without nulls' => { json => 'lines', escaped => 1, sparse => 1 },
	'JSON gzipped, without an extension' => { json => 'array', members => 1, extension => '' });

copy_clean(\@ORDERS);
gives_clean_rows($_, $forms{$_}, \@ORDERS) for sort keys %forms;
gives_clean_rows('null_string', { null => 'n/a' }, \@ORDERS, null_string => 'n/a');
gives_clean_rows('a BOM overrules the option', { bom => 1 }, \@ORDERS, encoding => 'LATIN1');

$volume->put('signs.csv', encode('cp1252', "id,note\n1,“5 €” – it’s Œ\n"));
is( $volume->load('SELECT note FROM loaded', 'signs.csv', encoding => 'Windows-1252'),
	encode_utf8('“5 €” – it’s Œ'),
	'the signs that Windows-1252 adds to Latin-1');

for my $ending ([ 'LF', "\n", '"a\r\nb"' ], [ 'CR LF', "\r\n", '"a\nb"' ])
{
	my ($name, $eol, $value) = @$ending;

	$volume->put('breaks.csv', qq{id,note${eol}1,"a\r\nb"$eol});
	is($volume->load('SELECT to_json(note) FROM loaded', 'breaks.csv'),
		$value, "CR LF within a value, where lines end in $name");
}

subtest 'no header' => sub {
	my ($file) = save({ headless => 1 }, \@ORDERS);
	my $error = refusal('22P04', $file, 1, 'header', 'header => false');

	like($volume->load('', $file, schema => $SCHEMA), $error, 'refused with a schema');
	like($volume->load('TABLE loaded', $file), $error, 'refused when inferred');
	gives_clean_rows('header => false', { headless => 1, needs_schema => 1 }, \@ORDERS, header => 'false');
};

# Each has the file's bytes, the error that they give, and the rows once an option is set.
my $FILLER = join '', map { "$_,Ana\n" } 1 .. 10_000;
my @doubts = (
	{
		name => 'day or month first',
		bytes => "id,value\n1,\n2,03/04/2026\n",
		type => 'date',
		error => [ 3, 'date "03/04/2026" .* ambiguous', 'date_format' ],
		cures => [
			[ date_format => 'DD/MM/YYYY', "1|\n2|2026-04-03" ],
			[ date_format => 'MM/DD/YYYY', "1|\n2|2026-03-04" ] ]
	},
	{
		name => 'day or month first, in a timestamp in JSON',
		bytes => qq{{"id": 1, "value": "03/04/2026 10:15"}\n},
		type => 'timestamp',
		error => [ 1, 'ambiguous', 'date_format' ],
		cures => [ [ date_format => 'DD/MM/YYYY', '1|2026-04-03 10:15:00' ] ]
	},
	{
		name => 'a year of two digits',
		bytes => "id,value\n1,25/03/26\n",
		type => 'date',
		error => [ 2, 'ambiguous.*two digits', 'date_format' ],
		cures => [
			[ date_format => 'DD/MM/YY', '1|2026-03-25' ],
			[ date_format => 'YY/MM/DD', '1|2025-03-26' ] ]
	},
	{
		name => '1.234 between semicolons',
		bytes => "id;value\n1;7\n2;1.234\n",
		type => 'numeric',
		error => [ 3, 'number "1.234" .* ambiguous', 'decimal_separator' ],
		cures => [
			[ decimal_separator => ',', "1|7\n2|1234" ],
			[ decimal_separator => '.', "1|7\n2|1.234" ] ]
	},
	{
		name => '1,234 between tabs',
		bytes => "id\tvalue\n1\t1,234\n",
		type => 'numeric',
		error => [ 2, 'number "1,234" .* ambiguous', 'decimal_separator' ],
		cures =>
		  [ [ decimal_separator => ',', '1|1.234' ], [ decimal_separator => '.', '1|1234' ] ]
	},
	{
		name => 'text after a closing quote',
		bytes => qq{id,value\n1,a\n2,"Big" box\n},
		error => [ 3, 'follows a closing quote', "quote => ''" ],
		cures => [ [ quote => '', qq{1|a\n2|"Big" box} ] ]
	},
	{
		name => 'a quote that is not closed',
		bytes => qq{id,value\n1,"a\n2,b\n},
		error => [ 2, 'never closed', "quote => ''" ],
		cures => [ [ quote => '', qq{1|"a\n2|b} ] ]
	},
	{
		name => 'data above the header',
		bytes => "7,2026-03-25\nid,value\n1,2026-03-26\n",
		type => 'date',
		error => [ 1, 'header', 'skip_rows' ],
		cures => [ [ skip_rows => 1, '1|2026-03-26' ] ]
	},
	{
		name => 'UTF-8 and then Latin-1',
		bytes => "id,value\n1,Jos\xc3\xa9\n2,Jos\xe9\n",
		error => [ '[23]', 'encoding', 'option encoding' ]
	},
	{
		name => 'UTF-8 and, a block later, Latin-1',
		bytes => "id,value\n1,Jos\xc3\xa9\n${FILLER}2,Jos\xe9\n",
		error => [ 10_003, 'encoding', 'option encoding' ]
	},
	{
		name => 'Latin-1 after a block of ASCII',
		bytes => "id,value\n${FILLER}2,Jos\xe9\n",
		error => [ 10_002, 'byte 0xe9', "encoding => 'Windows-1252'" ]
	},
	{
		name => 'a backslash before a quote',
		bytes => <<~'CSV',
			id,value
			1,"a 5\" nail, steel"
			2,"C:\new\\"
			3,"\"\\\"""x"
			4,a\\b
			CSV
		error => [ 2, 'follows a closing quote', 'escape' ],
		cures => [ [ escape => '\\', <<~'ROWS' =~ s/\n\z//r ] ]
			1|a 5" nail, steel
			2|C:\new\
			3|"\""x
			4|a\\b
			ROWS
	},
	(map {
		+{
			name => "$_ without a BOM",
			bytes => encode($_, "id,value\n1,a\n"),
			error => [ 1, 'encoding', 'option encoding' ],
			cures => [ [ encoding => $_, '1|a' ] ]
		}
	} qw(UTF-16LE UTF-16BE UTF-32LE)),
	map {
		+{
			name => $_->[0],
			bytes => encode($_->[1], "id,value\n1,a\n2,$_->[2]\n"),
			error => [ 3, 'encoding', 'option encoding' ],
			cures => [ [ encoding => $_->[0], encode_utf8("1|a\n2|$_->[2]") ] ]
		}
	} ( [ 'Windows-1252', 'cp1252', 'José' ],
		[ 'CP850', 'cp850', 'JAMÓN' ],
		[ 'macintosh', 'MacRoman', 'España' ],
		[ 'ISO_8859_5', 'iso-8859-5', 'Москва' ],
		[ 'EUC_JP', 'euc-jp', '東京都' ],
		[ 'WIN1250', 'cp1250', 'Wrocław' ],
		[ 'WIN1251', 'cp1251', 'Москва' ],
		[ 'WIN1253', 'cp1253', 'Αθήνα' ],
		[ 'GBK', 'cp936', '北京市朝阳区' ],
		[ 'SJIS', 'cp932', '東京都の表示\\~' ]));

for my $doubt (@doubts)
{
	my $file = 'doubt' . ++$files;
	my $error = refusal('22\w{3}', $file, @{ $doubt->{error} });
	my $query = 'SELECT id, value FROM loaded ORDER BY _line';

	$volume->put($file, $doubt->{bytes});
	for my $schema ([ schema => 'id bigint, value ' . ($doubt->{type} // 'text') ], [])
	{
		my $name = "$doubt->{name}, " . (@$schema ? 'with a schema' : 'inferred');

		like($volume->load($query, $file, @$schema), $error, "$name: refused");
		for my $cure (@{ $doubt->{cures} // [] })
		{
			my ($option, $value, $rows) = @$cure;

			is($volume->load($query, $file, @$schema, $option => $value),
				$rows, "$name: $option => '$value'");
		}
	}
}

$volume->put('late.csv', "day;amount\n" . "03/04/2026;1.234\n" x 20_000 . "25/03/2026;2,5\n");
is( $volume->load('SELECT day, amount, count(*) FROM loaded GROUP BY 1, 2 ORDER BY 1', 'late.csv'),
	"2026-03-25|2.5|1\n2026-04-03|1234|20000",
	'the last row of a long file settles how the others are meant');

subtest 'names of encodings' => sub {
	my $query = 'SELECT note FROM loaded';
	my @names = split /\n/, $node->sql(<<~'SQL');
		SELECT DISTINCT pg_encoding_to_char(conforencoding) FROM pg_conversion
		WHERE contoencoding = pg_char_to_encoding('UTF8')
		SQL

	$volume->put('plain.csv', "id,note\n1,abc");
	is($volume->load($query, 'plain.csv', encoding => $_), 'abc', $_)
	  for @names, qw(utf8 cp-1252 latin-1 IBM437);
	like($volume->load($query, 'plain.csv', encoding => $_), qr/\AERROR:  22023: .*encoding/, "not '$_'")
	  for '', ' ', qw(SQL_ASCII UTF-8//IGNORE CP850//TRANSLIT// ISO-10646/UTF8/IGNORE);

	$volume->put('unmapped.csv', "id,note\n1,a\n2,\x81\n");
	like(
		$volume->load($query, 'unmapped.csv', encoding => 'CP1252'),
		refusal('22021', 'unmapped.csv', 3, 'byte 0x81 is not valid in encoding CP1252', 'option encoding'),
		'a byte that the encoding lacks is refused');
	$volume->put('odd.csv', encode('UTF-16LE', "\x{feff}id,note\n1,a\n") . 'b');
	like($volume->load($query, 'odd.csv'), refusal('22021', 'odd.csv', 3, 'UTF-16LE', 'option encoding'),
		'and so is half a character');
};

subtest 'the encoding of a volume' => sub {
	$volume->put('dos/1.csv', "id,note\n1,a\n");
	$node->sql($volume->loading('dos'));
	$volume->put('dos/2.csv', encode('cp850', "id,note\n2,CAÑA\n"));
	$volume->put('dos/3.csv', encode('UTF-8', "\x{feff}id,note\n3,PÃO\n"));
	$volume->put('own.csv', encode('UTF-8', "id,note\n4,é\n"));

	my $refresh = "SELECT FROM dlt.refresh('loaded'); SELECT note FROM loaded ORDER BY id";

	like($volume->outcome($refresh), refusal('22021', 'dos/2.csv', 2, 'UTF-8', 'volume'), 'is asked for');
	$node->sql("ALTER SERVER landing OPTIONS (ADD encoding 'CP850')");
	is($volume->outcome($refresh), encode_utf8("a\nCAÑA\nPÃO"), 'serves a flow that exists');
	is($volume->load('SELECT note FROM loaded', 'own.csv', encoding => 'UTF-8'),
		encode_utf8('é'), 'gives way to that of the call');
	like($volume->load('TABLE loaded', 'own.csv'), refusal('22021', 'own.csv', 2, 'looks like UTF-8', "encoding => 'UTF-8'"),
		'does not garble a file in UTF-8');
	$node->sql('ALTER SERVER landing OPTIONS (DROP encoding)');
};

subtest 'UTF-8 under another encoding' => sub {
	my @load = ('SELECT note FROM loaded WHERE _line = 2', 'long.csv', encoding => 'Windows-1252');
	my $top = "id,note\n1," . 'a' x (65_536 - 14) . "\n2,";

	$volume->put('long.csv', "$top\xc3\xa9\n");
	like($volume->load(@load), refusal('22021', 'long.csv', 3, 'looks like UTF-8', 'UTF-8'),
		'is refused, also if its only letter lies in two blocks');
	$volume->put('long.csv', "id,note\n2,\xc9\x94\n${FILLER}3,\xe9\n");
	is($volume->load(@load), encode_utf8('É”'), 'a file that is valid UTF-8 only at its start is read');
};

# A record of an odd length, repeated 65,536 times, has a block end at each of its bytes.
my $AWKWARD = qq{é"€\n😀};
for my $case (
	[ 'csv', "id,note\r\n", qq{,"é""€\r\n😀"\r\n} ],
	[ 'json', "\r\n", qq{,\r\n"note":"é\\"€\\r\\n😀"\}\r\n}, '{"id":' ])
{
	my ($format, $top, $tail, $head) = (@$case, '');

	for my $encoding ('UTF-8', 'UTF-16LE', 'UTF-16BE')
	{
		my $unit = length encode($encoding, 'a');
		my ($record) = grep { length($_) / $unit % 2 } map { encode($encoding, "$head$_$tail") } 1, 10;
		my $file = "straddle-$encoding.$format";

		$volume->put($file, encode($encoding, $top) . $record x 65_536);
		is( $volume->load(<<~'SQL', $file, schema => 'id int, note text', encoding => $encoding),
			SELECT replace(note, E'\r\n', E'\n'), count(id), count(_rescued_data), min(_line), max(_line)
			FROM loaded GROUP BY note
			SQL
			encode_utf8("$AWKWARD|65536|0|2|131072"),
			"$format in $encoding with a block's end at every byte of a record");
	}
}

sub random_form
{
	my %form = (
		eol => pick("\n", "\r\n", "\r"),
		encoding => pick(qw(UTF-8 UTF-8 cp1252 UTF-16LE UTF-16BE)),
		spelling => pick(undef, qw(padded title upper)),
		order => [ shuffled(0 .. $#COLUMNS) ],
		dates => pick(undef, $DAY_FIRST, $MONTH_FIRST),
		members => pick(0, 0, 1, 5),
		map { $_ => chance(0.3) } qw(gaps unended));

	$form{bom} = $form{encoding} ne 'cp1252' && chance(0.5);
	if (chance(0.3))
	{
		$form{json} = pick(qw(lines array indented));
		$form{$_} = chance(0.5) for qw(escaped sparse);
		return \%form;
	}
	$form{delimiter} = pick(',', ';', "\t", '|');
	$form{point} = pick('.', ',');
	$form{thousands} = pick(undef, ' ', $form{point} =~ tr/.,/,./r);
	$form{groups_integers} = ($form{thousands} // ' ') ne ' ' && chance(0.5);
	$form{needs_schema} = $form{groups_integers};
	$form{title} = pick(undef, 'bare', 'padded');
	$form{$_} = chance(0.3) for qw(quoted sep repeats);
	return \%form;
}

# Enough for three blocks in the tersest form.
my @many = map { [ $_, @{ $ORDERS[ ($_ - 1) % @ORDERS ] }[ 1 .. $#COLUMNS ] ] } 1 .. 2500;
my $first_seed = $ENV{DLT_SEED} || 1;

copy_clean(\@many);
for my $seed ($first_seed .. $first_seed + ($ENV{DLT_ROUNDS} || 12) - 1)
{
	srand($seed * 2_654_435_761 % 2**32);
	my $form = random_form();

	note explain $form;
	gives_clean_rows("a random form, seed $seed", $form, \@many);
}

subtest 'in a LATIN1 database' => sub {
	$node->sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
	$node->use_database('latin');
	$node->sql('CREATE EXTENSION dlt');
	$volume = Dlt::Volume->new($node);

	copy_clean(\@ORDERS);
	gives_clean_rows($_, $forms{$_}, \@ORDERS)
	  for 'clean', 'Windows-1252', 'UTF-16BE with a BOM', 'JSON array',
	  'JSON with escapes and without nulls', 'header with accents';
	copy_clean(\@many);
	gives_clean_rows('several blocks', { eol => "\r\n" }, \@many);

	$volume->put('euro.csv', encode_utf8("id,note\n1,é\n2,5 €\n"));
	like(
		$volume->load('', 'euro.csv'),
		refusal('22P05', 'euro.csv', 3, 'no equivalent .* LATIN1', 'UTF-8'),
		'a character that the database lacks is refused');
};

done_testing();
