# Headless Chromium, driven through the DevTools protocol on a pair of pipes.
#
#   my $browser = Dlt::Browser->launch;     # skips the whole test if there is no Chromium or Graphviz
#   $browser->visit($path)                  # a file, perhaps with a #fragment
#   $browser->click($selector)              # with the mouse; dies if something else is in the way
#   $browser->evaluate($body, @arguments)   # the body of a JavaScript function, with $ and $$ to select
#   $browser->texts($selector)              # of the elements that are displayed
#   $browser->style($selector, $property)
#   $browser->requests                      # the URLs asked for since the last visit began
#   $browser->screenshot($path)
#
# Text goes both ways as UTF-8 bytes.  The browser ends with the test.
package Dlt::Browser;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::OutsideServer qw(write_file);
use File::Spec;
use File::Temp qw(tempdir);
use IPC::Run;
use JSON::PP;
use MIME::Base64 qw(decode_base64);
use Test::More ();

my @options = qw(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
  --disable-component-update --disable-sync --remote-debugging-pipe);
my $json = JSON::PP->new;    # leaves bytes as they are
my $wire = JSON::PP->new->utf8;
my @browsers;

# Defined after File::Temp's, so run before the profiles are removed.
END
{
	local $? = 0;
	$_->quit for @browsers;
}

sub launch
{
	my ($class) = @_;

	for my $program (qw(chromium dot))
	{
		Test::More::plan(skip_all => 'needs Chromium and Graphviz, which "make test" installs if it can')
		  unless grep { -x "$_/$program" } File::Spec->path;
	}
	my $self = bless { serial => 0 }, $class;

	push @browsers, $self;
	unless (eval { $self->start })
	{
		# Containers often deny the sandbox what it needs.
		croak $@ unless $self->{log} =~ /sandbox|namespace/i;
		Test::More::note("starting again without the sandbox: $self->{log}");
		$self->start('--no-sandbox');
	}
	my $target = $self->call('Target.createTarget', url => 'about:blank')->{targetId};

	$self->{session} = $self->call('Target.attachToTarget', targetId => $target, flatten => \1)->{sessionId};
	$self->call("$_.enable") for qw(Page Network);
	$self->call(
		'Emulation.setDeviceMetricsOverride',
		width => 1440,
		height => 900,
		deviceScaleFactor => 1,
		mobile => \0);
	return $self;
}

sub start
{
	my ($self, @extra) = @_;
	my @command = ('chromium', @options, @extra, '--user-data-dir=' . tempdir(CLEANUP => 1), 'about:blank');

	# A sanitizer's library is for the server.
	delete local $ENV{LD_PRELOAD};
	local $SIG{PIPE} = 'IGNORE';
	@{$self}{qw(calls replies log)} = ('') x 3;
	$self->{timer} = IPC::Run::timeout(120);
	$self->{process} = IPC::Run::start(
		\@command, '<', \undef, '>', \$self->{log}, '2>&1',
		'3<', \$self->{calls}, '4>', \$self->{replies}, $self->{timer});
	return $self->call('Browser.getVersion');
}

sub quit
{
	my ($self) = @_;

	return unless $self->{process};
	delete $self->{session};
	eval { $self->call('Browser.close'); $self->{process}->finish; 1 } or $self->{process}->kill_kill;
	return;
}

sub receive
{
	my ($self) = @_;

	$self->{timer}->start;
	while (index($self->{replies}, "\0") < 0)
	{
		eval { $self->{process}->pump; 1 } or croak "Chromium does not answer: $@$self->{log}";
	}
	my $text = substr $self->{replies}, 0, index($self->{replies}, "\0") + 1, '';

	chop $text;
	my $message = $wire->decode($text);
	my $event = $message->{method} // '';

	push @{ $self->{requests} }, $message->{params}{request}{url} if $event eq 'Network.requestWillBeSent';
	$self->{is_loaded} = 1 if $event eq 'Page.loadEventFired';
	return $message;
}

sub call
{
	my ($self, $method, %parameters) = @_;
	my %call = (id => ++$self->{serial}, method => $method, params => \%parameters);
	my $reply = {};

	$call{sessionId} = $self->{session} if $self->{session};
	$self->{calls} .= $wire->encode(\%call) . "\0";
	$reply = $self->receive until ($reply->{id} // 0) == $call{id};
	croak "$method failed: $reply->{error}{message}" if $reply->{error};
	return $reply->{result};
}

sub visit
{
	my ($self, $path) = @_;

	for my $url ('about:blank', 'file://' . File::Spec->rel2abs($path))
	{
		@{$self}{qw(requests is_loaded)} = ([], 0);
		$self->call('Page.navigate', url => $url);
		$self->receive until $self->{is_loaded};
	}
	return;
}

sub requests
{
	my ($self) = @_;

	return @{ $self->{requests} };
}

# It runs once the page has been drawn as it now is.
sub evaluate
{
	my ($self, $body, @arguments) = @_;
	my $expression = sprintf <<~'END', $body, $json->encode(\@arguments);
		(async () => {
			const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)];
			await new Promise(requestAnimationFrame);
			return JSON.stringify([(function () { %s })(...%s)]);
		})()
		END

	utf8::decode($expression);
	my $reply = $self->call('Runtime.evaluate', expression => $expression, awaitPromise => \1);

	croak $reply->{exceptionDetails}{exception}{description} if $reply->{exceptionDetails};
	utf8::encode(my $result = $reply->{result}{value});
	return $json->decode($result)->[0];
}

sub texts
{
	my ($self, $selector) = @_;

	return @{
		$self->evaluate(
			q{return $$(arguments[0]).filter(e => e.checkVisibility({ visibilityProperty: true }))
				.map(e => e.innerText ?? e.textContent)}, $selector)
	};
}

sub style
{
	my ($self, @arguments) = @_;

	return $self->evaluate(
		q{return getComputedStyle($$(arguments[0]).find(e => e.checkVisibility()))[arguments[1]]},
		@arguments);
}

sub click
{
	my ($self, $selector) = @_;
	my $point = $self->evaluate(
		q{const element = $$(arguments[0]).find(e => e.checkVisibility({ visibilityProperty: true }));
		element.scrollIntoView({ block: 'nearest', inline: 'nearest' });
		const box = element.getBoundingClientRect(), x = box.x + box.width / 2, y = box.y + box.height / 2;
		return element.contains(document.elementFromPoint(x, y)) ? { x, y } : null}, $selector)
	  // croak "$selector is covered";

	$self->call('Input.dispatchMouseEvent', type => $_, %$point, button => 'left', clickCount => 1)
	  for qw(mousePressed mouseReleased);
	return;
}

sub screenshot
{
	my ($self, $path) = @_;

	$self->evaluate('');
	write_file($path, decode_base64($self->call('Page.captureScreenshot')->{data}));
	return;
}

1;
