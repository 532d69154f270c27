package niceeval

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// settings are the NICEEVAL_* variables.
type settings struct {
	address, token, cert, key, clientCA string
	insecure, launched                  bool
}

func settingsFromEnv() settings {
	return settings{
		address:  cmp.Or(os.Getenv("NICEEVAL_LISTEN"), "127.0.0.1:7400"),
		token:    strings.TrimSpace(os.Getenv("NICEEVAL_TOKEN")),
		cert:     os.Getenv("NICEEVAL_TLS_CERT"),
		key:      os.Getenv("NICEEVAL_TLS_KEY"),
		clientCA: os.Getenv("NICEEVAL_TLS_CLIENT_CA"),
		insecure: os.Getenv("NICEEVAL_INSECURE") == "1",
		launched: os.Getenv("NICEEVAL_LAUNCHED") == "1",
	}
}

func (s settings) listen() (net.Listener, error) {
	if path, ok := strings.CutPrefix(s.address, "unix:"); ok {
		removeStaleSocket(path)
		return net.Listen("unix", path)
	}
	address, err := s.tcpAddress()
	if err != nil {
		return nil, err
	}
	return net.Listen("tcp", address.String())
}

// tcpAddress resolves the address once, so that what is checked is what gets bound.
func (s settings) tcpAddress() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", s.address)
	if err != nil {
		return nil, fmt.Errorf("%w; write HOST:PORT or unix:PATH", err)
	}
	protected := s.cert != "" && (s.token != "" || s.clientCA != "")
	if !address.IP.IsLoopback() && !protected && !s.insecure {
		return nil, errors.New("other machines could reach it and spend the agent's credentials. " +
			"Set NICEEVAL_TLS_CERT and NICEEVAL_TLS_KEY with NICEEVAL_TOKEN or NICEEVAL_TLS_CLIENT_CA, " +
			"or NICEEVAL_INSECURE=1 on a network that you trust")
	}
	return address, nil
}

// removeStaleSocket removes what a killed adapter left, but not a live socket or any other file.
func removeStaleSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := net.Dial("unix", path); err == nil {
		conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		os.Remove(path)
	}
}

// security gives the server options for TLS and for the token.
func (s settings) security() ([]grpc.ServerOption, error) {
	options := []grpc.ServerOption{
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := s.authorize(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			return next(ctx, request)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := s.authorize(stream.Context(), info.FullMethod); err != nil {
				return err
			}
			return next(server, stream)
		}),
	}
	if s.cert == "" && s.key == "" && s.clientCA == "" {
		return options, nil
	}
	config, err := s.tlsConfig()
	if err != nil {
		return nil, err
	}
	return append(options, grpc.Creds(credentials.NewTLS(config))), nil
}

func (s settings) tlsConfig() (*tls.Config, error) {
	if s.cert == "" || s.key == "" {
		return nil, errors.New("TLS needs both NICEEVAL_TLS_CERT and NICEEVAL_TLS_KEY, each the path of a PEM file")
	}
	pair, err := tls.LoadX509KeyPair(s.cert, s.key)
	if err != nil {
		return nil, fmt.Errorf("cannot load NICEEVAL_TLS_CERT and NICEEVAL_TLS_KEY: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}}
	if s.clientCA == "" {
		return config, nil
	}
	pem, err := os.ReadFile(s.clientCA)
	if err != nil {
		return nil, fmt.Errorf("cannot load NICEEVAL_TLS_CLIENT_CA: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("cannot load NICEEVAL_TLS_CLIENT_CA: %s holds no PEM certificate", s.clientCA)
	}
	return config, nil
}

func (s settings) authorize(ctx context.Context, method string) error {
	if s.token == "" || strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return nil
	}
	// Digests are of one length, so the time taken does not give away the token's.
	given := sha256.Sum256([]byte(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")))
	wanted := sha256.Sum256([]byte("Bearer " + s.token))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 {
		return status.Error(codes.Unauthenticated, "the token is missing or wrong; it must equal the adapter's NICEEVAL_TOKEN")
	}
	return nil
}
