# crowd.pl COUNT PATH: run in the guest. Opens COUNT readers of a stream, waits until each has had a message while all
# are open, and prints the bytes that the service is charged for, its sockets included.
use strict;
use IO::Socket::INET;
my ($count, $path) = @ARGV;
alarm 400;

sub read_until {
  my ($socket, $wanted) = @_;
  my $text = '';
  sysread($socket, $text, 4096, length $text) or die "closed before $wanted: $text" until $text =~ /$wanted/;
}

my @readers;
while (@readers < $count) {
  my @batch = map { IO::Socket::INET->new('127.0.0.1:8081') or die "connect: $!" } 1 .. 250;
  syswrite $_, "GET $path HTTP/1.1\r\nHost: localhost\r\n\r\n" for @batch;
  read_until($_, '200 OK') for @batch;
  push @readers, @batch;
}
system 'touch /run/crowd-is-in';
read_until($_, 'event: message') for @readers;
system 'cat /sys/fs/cgroup/system.slice/edgebridge.service/memory.current';
