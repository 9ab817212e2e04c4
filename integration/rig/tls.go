package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certs is what a client needs to reach the TLS listener. The files are PEM.
type Certs struct {
	CAFile   string // the private authority that signed the server's and the client's certificates
	CertFile string // the client's certificate, with the common name "guest"
	KeyFile  string // the client's key

	serverCertFile, serverKeyFile string
	ca, client                    *identity
}

// Certs returns the client's side of TLS, or nil without [RabbitConfig.TLS].
func (r *Rabbit) Certs() *Certs { return r.cluster.certs }

// TLSURL turns one of the node's URLs into the amqps URL of its TLS listener.
func (r *Rabbit) TLSURL(amqpURL string) string {
	u := withHost(amqpURL, r.tlsPort.addr())
	u.Scheme = "amqps"
	return u.String()
}

// ClientConfig returns a new config that trusts the authority and presents the client's certificate.
func (c *Certs) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.ca.cert)
	return &tls.Config{
		RootCAs:      roots,
		Certificates: []tls.Certificate{{Certificate: [][]byte{c.client.cert.Raw}, PrivateKey: c.client.key}},
	}
}

func generateCerts(dir string) (*Certs, error) {
	ca, err := issue(nil, x509.Certificate{
		Subject:               pkix.Name{CommonName: "Reprise test authority"},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	})
	if err != nil {
		return nil, err
	}
	server, serverErr := issue(ca, x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
	})
	client, clientErr := issue(ca, x509.Certificate{
		Subject:     pkix.Name{CommonName: "guest"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err := errors.Join(serverErr, clientErr); err != nil {
		return nil, err
	}

	c := &Certs{
		CAFile:         filepath.Join(dir, "ca.pem"),
		CertFile:       filepath.Join(dir, "client.pem"),
		KeyFile:        filepath.Join(dir, "client.key"),
		serverCertFile: filepath.Join(dir, "server.pem"),
		serverKeyFile:  filepath.Join(dir, "server.key"),
		ca:             ca,
		client:         client,
	}
	return c, errors.Join(
		ca.writeCert(c.CAFile),
		client.writeCert(c.CertFile), client.writeKey(c.KeyFile),
		server.writeCert(c.serverCertFile), server.writeKey(c.serverKeyFile))
}

// An identity is a certificate with its key.
type identity struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// issue makes an identity that issuer vouches for, or a self-signed one if issuer is nil.
func issue(issuer *identity, template x509.Certificate) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &identity{cert: &template, key: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.cert, key.Public(), issuer.key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &identity{cert: cert, key: key}, err
}

func (id *identity) writeCert(file string) error { return writePEM(file, "CERTIFICATE", id.cert.Raw) }

func (id *identity) writeKey(file string) error {
	der, err := x509.MarshalPKCS8PrivateKey(id.key)
	if err != nil {
		return err
	}
	return writePEM(file, "PRIVATE KEY", der)
}

func writePEM(file, kind string, der []byte) error {
	return os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
