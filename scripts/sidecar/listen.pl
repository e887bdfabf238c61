# Opens the sidecar's two listening sockets as descriptors 3 and 4, then becomes the given command.
# Node cannot set IP_TRANSPARENT. It also starts too late for workerd's first call, and the next comes 200 ms after.
use strict;
use Socket qw(:DEFAULT IPPROTO_IP);

use constant IP_TRANSPARENT => 19;
$^F = 4;    # descriptors up to this one stay open across exec

my ($port) = "@ARGV" =~ /--http-ingress-address \S*:(\d+)/ or die "--http-ingress-address is missing\n";
socket(my $ingress, PF_INET, SOCK_STREAM, 0) or die "socket: $!\n";
bind($ingress, sockaddr_in($port, INADDR_ANY)) && listen($ingress, SOMAXCONN) or die "port $port: $!\n";

socket(my $egress, PF_INET, SOCK_STREAM, 0) or die "socket: $!\n";
setsockopt($egress, IPPROTO_IP, IP_TRANSPARENT, 1) or die "IP_TRANSPARENT: $!\n";
bind($egress, sockaddr_in($port + 1, INADDR_LOOPBACK)) && listen($egress, SOMAXCONN) or die "egress: $!\n";

fileno($ingress) == 3 && fileno($egress) == 4 or die "the sockets are not descriptors 3 and 4\n";
exec @ARGV or die "$ARGV[0]: $!\n";
